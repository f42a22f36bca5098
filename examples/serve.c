// Serves a saved network from four threads, with no Python: `serve MODEL COLUMNS`.
// The network's `forward` takes one float32 matrix with that many columns.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "tensorwood.h"

#define CHECK(call) ((call) == 0 ? (void)0 : (fprintf(stderr, "%s\n", XGBGetLastError()), exit(1)))

enum { THREADS = 4, REQUESTS = 200 };

static TwProgramHandle program;
static size_t columns;
static float answers[THREADS][REQUESTS];

// Answers requests of one row each, and keeps the first number of each answer.
static void *serve(void *out) {
  float *row = malloc(columns * sizeof *row);
  size_t shape[] = {1, columns};
  TwTensor input = {.dtype = "float32", .ndim = 2, .shape = shape, .data = row};
  for (int request = 0; request < REQUESTS; request++) {
    for (size_t column = 0; column < columns; column++) row[column] = (float)(request + column) / REQUESTS;
    size_t count;
    const TwTensor *outputs;  // This thread's, until its next run.
    CHECK(TwProgramRun(program, "forward", &input, 1, &count, &outputs));
    ((float *)out)[request] = *(const float *)outputs[0].data;
  }
  free(row);
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 3) return fprintf(stderr, "usage: serve MODEL COLUMNS\n"), 2;
  columns = strtoul(argv[2], NULL, 10);
  CHECK(TwProgramLoad(argv[1], &program));

  size_t count;
  const char **names, **types;
  CHECK(TwProgramGetArguments(program, "forward", &count, &names, &types));
  for (size_t at = 0; at < count; at++) printf("# %s: %s\n", names[at], types[at]);

  pthread_t threads[THREADS];
  for (int at = 0; at < THREADS; at++) pthread_create(&threads[at], NULL, serve, answers[at]);
  for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
  for (int request = 0; request < REQUESTS; request++)
    for (int at = 0; at < THREADS; at++) printf("%.9g%c", answers[at][request], at + 1 < THREADS ? ' ' : '\n');
  CHECK(TwProgramFree(program));
}
