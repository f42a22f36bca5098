// Finding the best numeric split in a histogram. Scores are those of `grow/gain.rs`, operation for
// operation, and ties fall as they do on the CPU.

struct Regulariser {
    double lambda, alpha, least, most, min_hessian;
    u64 is_plain;
};

__device__ inline double minus_infinity() { return __longlong_as_double(0xFFF0000000000000ull); }

// A leaf's weight in x, and its score in y.
__device__ inline double2 leaf(const Regulariser& rules, double2 sum) {
    double curvature = sum.y + rules.lambda;
    double pull = copysign(fmax(fabs(sum.x) - rules.alpha, 0.0), -sum.x);
    double weight = fmax(fmin(pull / curvature, rules.most), rules.least);
    double linear = sum.x * weight + fabs(weight) * rules.alpha;
    return make_double2(weight, -(linear + linear + curvature * weight * weight));
}

__device__ inline double split_score(const Regulariser& rules, double2 left, double2 right, double direction) {
    if (!(fmin(left.y, right.y) >= rules.min_hessian)) return minus_infinity();
    if (rules.is_plain) {
        double a = left.y + rules.lambda, b = right.y + rules.lambda;
        return (left.x * left.x * b + right.x * right.x * a) / (a * b);
    }
    double2 low = leaf(rules, left), high = leaf(rules, right);
    return (high.x - low.x) * direction >= 0.0 ? low.y + high.y : minus_infinity();
}

struct Member {
    u32 feature, height, has_missing;
    // For categories, where its cells go among those that the host searches. Otherwise NONE.
    u32 exported;
};

struct Inquiry {
    longlong2* histogram;
    // If not null, `histogram` is the parent's, and this sibling's is first taken from it.
    const longlong2* sibling;
    // If not null, a flag for each column.
    const u8* features;
    i64 total[2];
    Regulariser rules;
};

struct Found {
    double score;
    u32 feature;
    // The last bin on the left, with every bit flipped if missing values go left. So among equals
    // the least wins.
    u32 order;
    i64 left[2];

    __device__ bool beats(const Found& other) const {
        if (score != other.score) return score > other.score;
        return feature != other.feature ? feature < other.feature : order < other.order;
    }
};

__device__ inline longlong2 operator+(longlong2 a, longlong2 b) { return make_longlong2(a.x + b.x, a.y + b.y); }
__device__ inline longlong2 operator-(longlong2 a, longlong2 b) { return make_longlong2(a.x - b.x, a.y - b.y); }

__device__ inline double2 from_quanta(longlong2 sum, double2 quanta) { return make_double2((double)sum.x * quanta.x, (double)sum.y * quanta.y); }

constexpr u32 SEARCH_THREADS = 512;

// A block takes one slab of one node, and each thread a run of one lane's bins.
KERNEL __launch_bounds__(SEARCH_THREADS) search(const Slab* slabs, u64 slab_count, const Member* members, const signed char* directions, const Inquiry* inquiries, double2 quanta, u64 exported_cells, double2* exported, Found* results) {
    __shared__ longlong2 run_sums[SEARCH_THREADS];
    __shared__ Found found[SEARCH_THREADS];
    const Slab slab = slabs[blockIdx.x % slab_count];
    const Inquiry inquiry = inquiries[blockIdx.x / slab_count];
    u32 lane = threadIdx.x % slab.lanes, run = threadIdx.x / slab.lanes, runs = SEARCH_THREADS / slab.lanes;
    const Member member = lane < slab.members ? members[slab.first_member + lane] : Member{0, 0, 0, NONE};
    u32 span = (slab.height + runs - 1) / runs, first = run * span, end = min(first + span, member.height);
    longlong2* cells = inquiry.histogram + slab.first_cell + lane;
    const longlong2 zero = make_longlong2(0, 0), total = make_longlong2(inquiry.total[0], inquiry.total[1]);

    longlong2 sum = zero;
    for (u32 bin = first; bin < end; bin++) {
        longlong2 cell = cells[bin * slab.lanes];
        if (inquiry.sibling) cells[bin * slab.lanes] = cell = cell - inquiry.sibling[slab.first_cell + lane + bin * slab.lanes];
        sum = sum + cell;
    }
    run_sums[threadIdx.x] = sum;
    __syncthreads();

    Found best = {minus_infinity(), NONE, NONE, {0, 0}};
    if (first < end && (!inquiry.features || inquiry.features[member.feature])) {
        // Rows that do not list the column belong in bin 0.
        longlong2 unlisted = total, left = zero;
        for (u32 other = 0; other < runs; other++) {
            unlisted = unlisted - run_sums[other * slab.lanes + lane];
            if (other < run) left = left + run_sums[other * slab.lanes + lane];
        }
        left = left + unlisted;
        longlong2 missing = member.has_missing ? cells[0] + unlisted : zero;
        for (u32 bin = first; bin < end; bin++) {
            longlong2 cell = cells[bin * slab.lanes];
            if (member.exported != NONE) {
                exported[blockIdx.x / slab_count * exported_cells + member.exported + bin] = from_quanta(bin == 0 ? cell + unlisted : cell, quanta);
                continue;
            }
            left = left + cell;
            for (u32 default_left = 0; default_left <= (missing.x != 0 || missing.y != 0); default_left++) {
                longlong2 side = default_left ? left : left - missing;
                double score = split_score(inquiry.rules, from_quanta(side, quanta), from_quanta(total - side, quanta), directions[member.feature]);
                Found candidate = {score, member.feature, default_left ? ~bin : bin, {side.x, side.y}};
                if (score > minus_infinity() && candidate.beats(best)) best = candidate;
            }
        }
    }
    found[threadIdx.x] = best;
    for (u32 gap = SEARCH_THREADS / 2; gap > 0; gap /= 2) {
        __syncthreads();
        if (threadIdx.x < gap && found[threadIdx.x + gap].beats(found[threadIdx.x])) found[threadIdx.x] = found[threadIdx.x + gap];
    }
    if (threadIdx.x == 0) results[blockIdx.x] = found[0];
}
