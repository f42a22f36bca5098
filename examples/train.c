// Trains a classifier, saves it to memory, and predicts one row with the copy.
// This builds unchanged against XGBoost, but for the name of the header.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tensorwood.h"

#define CHECK(call)                                           \
  do {                                                        \
    if ((call) != 0) {                                        \
      fprintf(stderr, "%s: %s\n", #call, XGBGetLastError());  \
      exit(1);                                                \
    }                                                         \
  } while (0)

enum { ROWS = 400, COLUMNS = 2, MISSING = -1 };

// A trip is late if it starts after 16:00 and is longer than 10 km.
static DMatrixHandle make_trips(void) {
  float trips[ROWS][COLUMNS], is_late[ROWS];
  for (int row = 0; row < ROWS; row++) {
    trips[row][0] = row % 24;
    trips[row][1] = row % 50 == 0 ? MISSING : row % 19;
    is_late[row] = trips[row][0] > 16 && trips[row][1] > 10;
  }
  DMatrixHandle matrix;
  CHECK(XGDMatrixCreateFromMat(trips[0], ROWS, COLUMNS, MISSING, &matrix));
  CHECK(XGDMatrixSetFloatInfo(matrix, "label", is_late, ROWS));
  return matrix;
}

static BoosterHandle train(DMatrixHandle matrix) {
  BoosterHandle booster;
  CHECK(XGBoosterCreate(&matrix, 1, &booster));
  CHECK(XGBoosterSetParam(booster, "objective", "binary:logistic"));
  CHECK(XGBoosterSetParam(booster, "max_depth", "3"));
  for (int round = 0; round < 20; round++) {
    const char *name = "train", *scores;
    CHECK(XGBoosterUpdateOneIter(booster, round, matrix));
    CHECK(XGBoosterEvalOneIter(booster, round, &matrix, &name, 1, &scores));
    if (round % 5 == 4) puts(scores);
  }
  return booster;
}

// Any number of threads may do this with one booster at once.
static float predict(BoosterHandle booster, const float row[COLUMNS]) {
  char array[128];
  snprintf(array, sizeof array,
           "{\"data\": [%" PRIuPTR ", true], \"shape\": [1, %d], \"typestr\": \"<f4\", \"version\": 3}",
           (uintptr_t)row, COLUMNS);
  const char *config =
      "{\"type\": 0, \"iteration_begin\": 0, \"iteration_end\": 0, \"strict_shape\": false, \"missing\": NaN}";
  const bst_ulong *shape;
  bst_ulong dimensions;
  const float *chances;  // The booster owns these.
  CHECK(XGBoosterPredictFromDense(booster, array, config, NULL, &shape, &dimensions, &chances));
  return chances[0];
}

int main(void) {
  DMatrixHandle trips = make_trips();
  BoosterHandle trained = train(trips), served;

  const char *model;
  bst_ulong length;
  CHECK(XGBoosterSaveModelToBuffer(trained, "{\"format\": \"ubj\"}", &length, &model));
  CHECK(XGBoosterCreate(NULL, 0, &served));
  CHECK(XGBoosterLoadModelFromBuffer(served, model, length));
  CHECK(XGBoosterFree(trained));
  CHECK(XGDMatrixFree(trips));

  float evening = predict(served, (float[]){18, 15}), morning = predict(served, (float[]){8, 15});
  printf("A long trip is late with chance %.2f at 18:00, and %.2f at 8:00.\n", evening, morning);
  CHECK(XGBoosterFree(served));
  return evening > 0.9 && morning < 0.1 ? 0 : 1;
}
