// Times one row through the example's pipeline: `pipeline MODEL`. It prints seconds, then the result.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tensorwood.h"

#define CHECK(call) ((call) == 0 ? (void)0 : (fprintf(stderr, "%s\n", XGBGetLastError()), exit(1)))

enum { BATCHES = 50, CALLS = 1000 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  TwProgramHandle program;
  CHECK(TwProgramLoad(argv[1], &program));
  const char *island = "Dream", *sex = "female";
  const float length = 43.2f, depth = 18.5f, mass = 3700;
  const size_t shape[] = {1};
  const TwTensor inputs[] = {
      {"island", "string", 1, shape, &island},          {"sex", "string", 1, shape, &sex},
      {"bill_length_mm", "float32", 1, shape, &length}, {"bill_depth_mm", "float32", 1, shape, &depth},
      {"body_mass_g", "float32", 1, shape, &mass},
  };
  size_t count;
  const TwTensor *outputs;
  double best = 1;
  for (int batch = 0; batch < BATCHES; batch++) {
    double start = now();
    for (int call = 0; call < CALLS; call++) CHECK(TwProgramRun(program, NULL, inputs, 5, &count, &outputs));
    double each = (now() - start) / CALLS;
    best = each < best ? each : best;
  }
  const float *chances = outputs[0].data;
  printf("%g %.9g %.9g %.9g\n", best, chances[0], chances[1], chances[2]);
}
