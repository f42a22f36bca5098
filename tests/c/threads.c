// Eight threads predict on a shared booster and on their own, and check who owns each result.
// They also share one saved program. From the repository's root, `make test` runs this,
// and `make tsan` runs it under ThreadSanitizer.
#undef NDEBUG
#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorwood.h"

#define CHECK(call) ((call) == 0 ? (void)0 : (fprintf(stderr, "%s: %s\n", #call, XGBGetLastError()), abort()))

enum { THREADS = 8, WAVES = 3, ROWS = 4000, COLUMNS = 6 };

static float values[ROWS][COLUMNS], labels[ROWS], expected[ROWS];
static DMatrixHandle matrix;
static BoosterHandle shared;
static TwProgramHandle program;
static const char *model;
static bst_ulong model_length;

// Waits for all the threads. Not every system has pthread's barriers.
static void meet(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static pthread_cond_t moved = PTHREAD_COND_INITIALIZER;
  static int arrivals;
  pthread_mutex_lock(&lock);
  int end = (arrivals++ / THREADS + 1) * THREADS;
  pthread_cond_broadcast(&moved);
  while (arrivals < end) pthread_cond_wait(&moved, &lock);
  pthread_mutex_unlock(&lock);
}

static const float *predict_rows(BoosterHandle booster, int first, int count) {
  char array[128];
  snprintf(array, sizeof array, "{\"data\":[%" PRIuPTR ",true],\"shape\":[%d,%d],\"typestr\":\"<f4\"}",
           (uintptr_t)values[first], count, COLUMNS);
  const bst_ulong *shape;
  bst_ulong dimensions;
  const float *result;
  CHECK(XGBoosterPredictFromDense(booster, array, "{\"type\":0}", NULL, &shape, &dimensions, &result));
  assert(dimensions == 1 && shape[0] == (bst_ulong)count);
  return result;
}

static const float *predict_matrix(BoosterHandle booster, DMatrixHandle rows, const char *config) {
  const bst_ulong *shape;
  bst_ulong dimensions;
  const float *result;
  CHECK(XGBoosterPredictFromDMatrix(booster, rows, config, &shape, &dimensions, &result));
  return result;
}

static int is_expected(const float *result, int first, int count) {
  return memcmp(result, expected + first, count * sizeof(float)) == 0;
}

static BoosterHandle load(void) {
  BoosterHandle booster;
  CHECK(XGBoosterCreate(NULL, 0, &booster));
  CHECK(XGBoosterLoadModelFromBuffer(booster, model, model_length));
  return booster;
}

// `scorer.tw` is `jit.save(jit.script(lambda x: (x * scale + 1).relu().sum(1)), ...)`, where `scale` is
// `tensorwood.arange(6.0)`.
static const TwTensor *score_rows(int first, int count) {
  size_t shape[] = {count, COLUMNS}, length;
  TwTensor input = {"x", "float32", 2, shape, values[first]};
  const TwTensor *output;
  CHECK(TwProgramRun(program, NULL, &input, 1, &length, &output));
  assert(length == 1 && output->ndim == 1 && output->shape[0] == (size_t)count);
  return output;
}

static void check_scores(const TwTensor *scores, int first) {
  for (size_t row = 0; row < scores->shape[0]; row++) {
    float total = COLUMNS;
    for (int column = 0; column < COLUMNS; column++) total += values[first + row][column] * column;
    assert(fabsf(((const float *)scores->data)[row] - total) < 1e-4f);
  }
}

static void run_program(int first) {
  const TwTensor *kept = score_rows(first, 1 + first % 3);
  meet();
  size_t length;
  const char **names, **types;
  CHECK(TwProgramGetMethods(program, &length, &names));
  assert(length == 1 && strcmp(names[0], "forward") == 0);
  CHECK(TwProgramGetArguments(program, NULL, &length, &names, &types));
  assert(length == 1 && strcmp(types[0], "Tensor") == 0);
  check_scores(kept, first);
  check_scores(score_rows(0, ROWS), 0);
}

static void *work(void *argument) {
  int id = (int)(intptr_t)argument, first = 100 * id;
  BoosterHandle own = load();
  meet();

  // Neither another thread, another booster nor another kind of result disturbs this one.
  const float *kept = predict_rows(shared, first, 50);
  meet();
  for (int row = 0; row < 50; row++) assert(is_expected(predict_rows(own, row, 1), row, 1));
  assert(is_expected(predict_matrix(own, matrix, "{\"type\":0}"), 0, ROWS));
  const char *config;
  bst_ulong length;
  CHECK(XGBoosterSaveJsonConfig(shared, &length, &config));
  CHECK(XGBoosterFree(own));
  meet();
  assert(is_expected(kept, first, 50) && strlen(config) == length);

  for (int row = first; row < first + 100; row++) {
    assert(is_expected(predict_rows(shared, row, 1), row, 1));
    if (id == 0) CHECK(XGBoosterSetParam(shared, "nthread", row % 2 ? "1" : "2"));
  }
  assert(is_expected(predict_rows(shared, 0, ROWS), 0, ROWS));
  assert(is_expected(predict_matrix(shared, matrix, "{\"type\":0}"), 0, ROWS));

  DMatrixHandle row;
  CHECK(XGDMatrixSliceDMatrix(matrix, &first, 1, &row));
  const float *credits = predict_matrix(shared, row, "{\"type\":2}");
  float margin = 0;
  for (int column = 0; column <= COLUMNS; column++) margin += credits[column];
  assert(fabsf(margin - expected[first]) < 1e-4f);
  CHECK(XGDMatrixFree(row));

  run_program(first);

  char name[32];
  snprintf(name, sizeof name, "field_%d", id);
  assert(XGDMatrixSetFloatInfo(matrix, name, labels, ROWS) == -1);
  meet();
  assert(strstr(XGBGetLastError(), name));
  return NULL;
}

// Thread-local storage is gone by now, as it is in the destructor of a C++ program's global.
static void finish(void) {
  assert(is_expected(predict_rows(shared, 0, 5), 0, 5));
  CHECK(XGBoosterFree(shared));
}

int main(void) {
  for (int row = 0; row < ROWS; row++) {
    for (int column = 0; column < COLUMNS; column++) values[row][column] = (float)rand() / RAND_MAX;
    labels[row] = values[row][0] * values[row][1] + values[row][2];
  }
  BoosterHandle trained;
  CHECK(XGDMatrixCreateFromMat(values[0], ROWS, COLUMNS, NAN, &matrix));
  CHECK(XGDMatrixSetFloatInfo(matrix, "label", labels, ROWS));
  CHECK(XGBoosterCreate(&matrix, 1, &trained));
  for (int round = 0; round < 10; round++) CHECK(XGBoosterUpdateOneIter(trained, round, matrix));
  memcpy(expected, predict_matrix(trained, matrix, "{\"type\":0}"), sizeof expected);
  CHECK(XGBoosterSaveModelToBuffer(trained, "{\"format\":\"ubj\"}", &model_length, &model));

  for (int wave = 0; wave < WAVES; wave++) {
    // A new booster and program each time, so that threads also race to prepare them.
    if (shared) CHECK(XGBoosterFree(shared));
    shared = load();
    CHECK(TwProgramLoad("tests/c/scorer.tw", &program));
    pthread_t threads[THREADS];
    for (intptr_t id = 0; id < THREADS; id++) assert(pthread_create(&threads[id], NULL, work, (void *)id) == 0);
    for (int id = 0; id < THREADS; id++) pthread_join(threads[id], NULL);
    CHECK(TwProgramFree(program));
  }
  CHECK(XGBoosterFree(trained));
  CHECK(XGDMatrixFree(matrix));
  atexit(finish);
  puts("8 threads agree");
  return 0;
}
