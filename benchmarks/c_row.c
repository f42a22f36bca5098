// Prints the seconds that one row takes through any library with XGBoost's C API.
// Usage: c_row LIBRARY MODEL ROWS.f32 COLUMNS dense|matrix
#include <dlfcn.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tensorwood.h"

#define FIND(name) __typeof__(name) *name = dlsym(library, #name)
#define CHECK(call) ((call) == 0 ? (void)0 : (fprintf(stderr, "%s\n", XGBGetLastError()), exit(1)))

enum { ROWS = 1000 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int count, char **arguments) {
  void *library = count == 6 ? dlopen(arguments[1], RTLD_NOW) : NULL;
  FILE *file = library ? fopen(arguments[3], "rb") : NULL;
  if (!file) return fprintf(stderr, "usage: c_row LIBRARY MODEL ROWS.f32 COLUMNS dense|matrix\n"), 2;
  FIND(XGBGetLastError);
  FIND(XGBoosterCreate);
  FIND(XGBoosterLoadModel);
  FIND(XGBoosterPredictFromDense);
  FIND(XGBoosterPredictFromDMatrix);
  FIND(XGBoosterSetParam);
  FIND(XGDMatrixCreateFromMat);
  FIND(XGDMatrixFree);

  int columns = atoi(arguments[4]), is_dense = strcmp(arguments[5], "dense") == 0;
  float *rows = calloc(ROWS * columns, sizeof(float));
  if (fread(rows, columns * sizeof(float), ROWS, file) != ROWS) return 2;
  static char arrays[ROWS][128];
  for (int row = 0; row < ROWS; row++) {
    snprintf(arrays[row], sizeof arrays[row],
             "{\"data\":[%" PRIuPTR ",true],\"shape\":[1,%d],\"typestr\":\"<f4\",\"version\":3}",
             (uintptr_t)(rows + row * columns), columns);
  }
  const char *config =
      "{\"type\":0,\"training\":false,\"iteration_begin\":0,\"iteration_end\":0,\"strict_shape\":false,\"missing\":NaN}";

  BoosterHandle booster;
  CHECK(XGBoosterCreate(NULL, 0, &booster));
  CHECK(XGBoosterLoadModel(booster, arguments[2]));
  // XGBoost is quickest on one row without its threads.
  CHECK(XGBoosterSetParam(booster, "nthread", "1"));

  double best = INFINITY, sum = 0;
  for (double deadline = now() + 0.5; now() < deadline;) {
    double start = now();
    sum = 0;
    for (int row = 0; row < ROWS; row++) {
      const bst_ulong *shape;
      bst_ulong dimensions;
      const float *result;
      if (is_dense) {
        CHECK(XGBoosterPredictFromDense(booster, arrays[row], config, NULL, &shape, &dimensions, &result));
      } else {
        DMatrixHandle matrix;
        CHECK(XGDMatrixCreateFromMat(rows + row * columns, 1, columns, NAN, &matrix));
        CHECK(XGBoosterPredictFromDMatrix(booster, matrix, config, &shape, &dimensions, &result));
        CHECK(XGDMatrixFree(matrix));
      }
      sum += result[0];
    }
    best = fmin(best, (now() - start) / ROWS);
  }
  printf("%g %.9g\n", best, sum);
}
