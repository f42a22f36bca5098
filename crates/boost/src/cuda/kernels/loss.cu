// The kernel for a user's loss. It comes after MARGINS, LABELS and the printed `formula`.

KERNEL loss_gradients(const float* margins, const float* labels, const float* weights, const float* constants,
                      u64 rows, float2* pairs, u64* spoilt) {
    u64 row = thread_index();
    if (row >= rows) return;
    float inputs[3 * MARGINS + LABELS + 1], results[2 * MARGINS];
    for (u64 k = 0; k < MARGINS; k++) inputs[k] = margins[k * rows + row];
    for (u64 k = 0; k < LABELS; k++) inputs[MARGINS + k] = labels[k * rows + row];
    inputs[MARGINS + LABELS] = weights ? weights[row] : 1.0f;
    for (u64 k = 0; k < 2 * MARGINS; k++) inputs[MARGINS + LABELS + 1 + k] = constants[k];
    formula(inputs, results);
    for (u64 k = 0; k < MARGINS; k++) pairs[k * rows + row] = make_float2(results[2 * k], results[2 * k + 1]);
    for (u64 k = 0; k < 2 * MARGINS; k++) {
        if (!(fabsf(results[k]) < math::infinity())) atomicMax(spoilt, 1ull);
    }
}
