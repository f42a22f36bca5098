// SHAP values: the steps of `explain/plan.rs`, operation for operation.

struct PlanStep {
    u32 flags, feature, test, slot, earlier, first_point;
    float share, leaves[2];
};

constexpr u32 DOWN = 1, UP = 2, LIGHT_IS_LEAF = 4, HEAVY_IS_LEAF = 8, RIGHT_IS_LIGHT = 16, MISSING_IS_LIGHT = 32, BIT_SET = 64, LISTED_SET = 128;

struct PlanRoot {
    u32 first_step, end_step, points, frames, output;
};

struct RawPlan {
    const PlanRoot* roots;
    const PlanStep* steps;
    // `known` in x, and `weight` in y.
    const float2* points;
    const u32* sets;
    u64 features;
};

// Copies the used columns, each `stride` apart.
KERNEL gather_columns(RawArray array, const Used* used, u64 width, u64 stride, float* out, u32* is_odd) {
    u64 column = thread_index() / array.rows, row = thread_index() % array.rows;
    if (column < width) out[column * stride + row] = load_used(array, row, used[column], is_odd);
}

__device__ inline bool goes_to_light(const RawPlan& plan, const PlanStep& step, float value) {
    if (isnan(value)) return step.flags & MISSING_IS_LIGHT;
    bool is_right = value >= __uint_as_float(step.test);
    if (step.flags & (BIT_SET | LISTED_SET)) {
        const u32* set = plan.sets + step.test;
        u32 code = (u32)(value >= 0.0f ? fminf(value, NO_CODE) : NO_CODE);
        is_right = step.flags & LISTED_SET ? lists(set + 1, set[0], code) : code / 32 < set[0] && (set[1 + code / 32] >> code % 32 & 1);
    }
    return is_right == ((step.flags & RIGHT_IS_LIGHT) != 0);
}

// Takes one row through one tree. `stack` is the thread's, with its numbers `blockDim.x` apart.
// POINTS is the tree's number of points, or 0 to look it up.
template <u32 POINTS>
__device__ inline void explain_tree(const RawPlan& plan, const PlanRoot& root, const float* values, u64 stride, float* stack, u64* sums) {
    const u32 points = POINTS ? POINTS : root.points, gap = blockDim.x;
    float *pulls = stack, *slots = stack + root.frames * gap;
    pulls[0] = 1.0f;
    for (u32 q = 0; q < points; q++) slots[q * gap] = 1.0f;
    for (u32 at = root.first_step; at < root.end_step; at++) {
        const PlanStep step = plan.steps[at];
        const float2* rule = plan.points + step.first_point;
        u32 frame = step.slot / 2 + 1;
        float *own = slots + step.slot * points * gap, *light = slots + 2 * frame * points * gap, *heavy = light + points * gap;
        float pull;
        if (step.flags & DOWN) {
            float before = pulls[step.earlier / 2 * gap];
            bool is_on_path = step.earlier % 2 == 0 ? before > 0.0f : before < 0.0f;
            pull = !is_on_path ? 0.0f : goes_to_light(plan, step, values[step.feature * stride]) ? 1.0f - step.share : -step.share;
            if (!(step.flags & UP)) {
                pulls[frame * gap] = pull;
#pragma unroll
                for (u32 q = 0; q < points; q++) {
                    float reach = own[q * gap], part = reach * (step.share + pull * rule[q].x);
                    light[q * gap] = part;
                    heavy[q * gap] = reach - part;
                }
                continue;
            }
        } else {
            pull = pulls[frame * gap];
        }
        float total = 0.0f;
#pragma unroll
        for (u32 q = 0; q < points; q++) {
            float low = step.flags & HEAVY_IS_LEAF ? step.leaves[1] : heavy[q * gap];
            float difference = (step.flags & LIGHT_IS_LEAF ? step.leaves[0] : light[q * gap]) - low;
            total = total + (own[q * gap] * rule[q].y) * difference;
            own[q * gap] = low + (step.share + pull * rule[q].x) * difference;
        }
        atomicAdd(&sums[step.feature * stride], (u64)__float2ll_rn(pull * total));
    }
}

// A thread takes one row through every `gridDim.y`th tree. Sums are by output, feature and row.
KERNEL explain(RawPlan plan, u64 trees, const float* values, u64 rows, u64 stride, u64* sums) {
    extern __shared__ u32 words[];
    u64 row = thread_index();
    if (row >= rows) return;
    float* stack = (float*)words + threadIdx.x;
    for (u64 tree = blockIdx.y; tree < trees; tree += gridDim.y) {
        const PlanRoot root = plan.roots[tree];
        u64* ours = sums + root.output * plan.features * stride + row;
        switch (root.points) {
            case 2: explain_tree<2>(plan, root, values + row, stride, stack, ours); break;
            case 3: explain_tree<3>(plan, root, values + row, stride, stack, ours); break;
            case 4: explain_tree<4>(plan, root, values + row, stride, stack, ours); break;
            default: explain_tree<0>(plan, root, values + row, stride, stack, ours);
        }
    }
}

// Writes sums as values, with `columns + 1` places for each row and output.
KERNEL spread_credits(const i64* sums, const u32* features, u64 width, u64 stride, const double* units, u64 rows, u64 outputs, u64 columns, float* out) {
    u64 row = thread_index() % rows, used = thread_index() / rows % width, output = thread_index() / rows / width;
    if (output >= outputs) return;
    double sum = (double)sums[(output * width + used) * stride + row];
    out[(row * outputs + output) * (columns + 1) + features[used]] = (float)(sum * units[output]);
}
