// Serves the file that pipeline.py writes, a row at a time and with no Python:
// `pipeline penguins.tw < penguins.csv`. It prints each species' probability.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tensorwood.h"

#define CHECK(call) ((call) == 0 ? (void)0 : (fprintf(stderr, "%s\n", XGBGetLastError()), exit(1)))

// The file writes `NA` for what is missing.
static float number(const char *cell) {
  char *end;
  float value = strtof(cell, &end);
  return end == cell ? NAN : value;
}

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "usage: pipeline MODEL < penguins.csv\n"), 2;
  TwProgramHandle program;
  CHECK(TwProgramLoad(argv[1], &program));

  char line[256], island[32], sex[32], cells[3][32];
  const char *texts[] = {island, sex};
  float length, depth, mass;
  const size_t shape[] = {1};
  // Arguments go by name, in any order.
  const TwTensor inputs[] = {
      {"island", "string", 1, shape, &texts[0]},       {"sex", "string", 1, shape, &texts[1]},
      {"bill_length_mm", "float32", 1, shape, &length}, {"bill_depth_mm", "float32", 1, shape, &depth},
      {"body_mass_g", "float32", 1, shape, &mass},
  };
  for (int row = 0; fgets(line, sizeof line, stdin); row++) {
    if (row == 0) continue;
    const char *format = "%*[^,],%31[^,],%31[^,],%31[^,],%*[^,],%31[^,],%31[^,]";
    if (sscanf(line, format, island, cells[0], cells[1], cells[2], sex) != 5)
      return fprintf(stderr, "line %d is not a row of penguins.csv\n", row + 1), 1;
    length = number(cells[0]), depth = number(cells[1]), mass = number(cells[2]);

    size_t count;
    const TwTensor *outputs;
    CHECK(TwProgramRun(program, "forward", inputs, 5, &count, &outputs));
    const float *chances = outputs[0].data;
    printf("%.9g,%.9g,%.9g\n", chances[0], chances[1], chances[2]);
  }
  CHECK(TwProgramFree(program));
}
