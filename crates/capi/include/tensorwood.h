// XGBoost 3.4.1's C API, as libtensorwood implements it, and `Tw*` for saved programs.
// docs/c.md is the manual.
//
// A function that returns `int` gives 0, or -1 with a message for `XGBGetLastError`.
// Callers free handles, never results. A result lasts until its thread makes a like call on the
// same handle, resets it or ends, or until the handle is freed.
// An array is the JSON of NumPy's array interface, and a `config` is a JSON object.

#ifndef TENSORWOOD_H
#define TENSORWOOD_H

// Generated from the Rust source by `make header`.

#include <stddef.h>
#include <stdint.h>

// A matrix, or a proxy for one.
typedef void *DMatrixHandle;

// XGBoost's type for sizes.
typedef uint64_t bst_ulong;

// A model with its parameters. Threads may share one.
typedef void *BoosterHandle;

// The categories of each column of a matrix or a model.
typedef void *CategoriesHandle;

// A tracker.
typedef void *TrackerHandle;

// The caller's own iterator.
typedef void *DataIterHandle;

// Where `XGBCallbackSetData` puts a batch.
typedef void *DataHolderHandle;

// A batch of compressed rows. `label` and `weight` may be null.
typedef struct {
  // The number of rows.
  size_t size;
  size_t columns;
  int64_t *offset;
  float *label;
  float *weight;
  int *index;
  float *value;
} XGBoostBatchCSR;

// A saved program. Threads may share one.
typedef void *TwProgramHandle;

// A tensor whose elements lie in row-major order, without gaps.
typedef struct {
  // An input's parameter, or null to go by position. For an output, `output`, or a name such as
  // `output.0` or `output.key` for what was within a tuple, a list or a dict.
  const char *name;
  // Such as `float32`, `float64`, `int64`, `bool` or `string`.
  const char *dtype;
  // The number of dimensions.
  size_t ndim;
  // The size of each.
  const size_t *shape;
  // The elements. Each of a `string` tensor is a `const char *`.
  const void *data;
} TwTensor;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Makes a booster. Until it trains, the first of `dmats` that is not yet freed gives it its
// columns.
int XGBoosterCreate(const DMatrixHandle *dmats, bst_ulong len, BoosterHandle *out);

// Frees a booster, and every result that it has returned.
int XGBoosterFree(BoosterHandle handle);

// Frees the memory that training keeps between rounds, and this thread's results.
int XGBoosterReset(BoosterHandle handle);

// A booster with every `step`th round from `begin_layer` up to `end_layer`, where 0 stands for the
// end. Returns -2 if that is past the last round.
int XGBoosterSlice(BoosterHandle handle,
                   int begin_layer,
                   int end_layer,
                   int step,
                   BoosterHandle *out);

// An attribute. `success` is 0, and `out` null, if there is none of that name.
int XGBoosterGetAttr(BoosterHandle handle, const char *key, const char **out, int *success);

// Sets text that is saved with the model, or removes it if `value` is null. The attribute
// `tensorwood` cannot be changed.
int XGBoosterSetAttr(BoosterHandle handle, const char *key, const char *value);

// The names of the attributes.
int XGBoosterGetAttrNames(BoosterHandle handle, bst_ulong *out_len, const char ***out);

// The number of columns that the model reads.
int XGBoosterGetNumFeature(BoosterHandle handle, bst_ulong *out);

// Sets each column's `feature_name` or `feature_type`. A `size` of 0 removes them. The next call
// that needs the model checks them.
int XGBoosterSetStrFeatureInfo(BoosterHandle handle,
                               const char *field,
                               const char **features,
                               bst_ulong size);

// Each column's `feature_name` or `feature_type`, or none.
int XGBoosterGetStrFeatureInfo(BoosterHandle handle,
                               const char *field,
                               bst_ulong *len,
                               const char ***out_features);

// Each tree as text. `fmap` is the path of a feature map, or empty.
int XGBoosterDumpModel(BoosterHandle handle,
                       const char *fmap,
                       int with_stats,
                       bst_ulong *out_len,
                       const char ***out_models);

// As `XGBoosterDumpModel`, in the format `text`, `json` or `dot`.
int XGBoosterDumpModelEx(BoosterHandle handle,
                         const char *fmap,
                         int with_stats,
                         const char *format,
                         bst_ulong *out_len,
                         const char ***out_models);

// As `XGBoosterDumpModel`, with the names and types of `fnum` columns.
int XGBoosterDumpModelWithFeatures(BoosterHandle handle,
                                   int fnum,
                                   const char **fname,
                                   const char **ftype,
                                   int with_stats,
                                   bst_ulong *out_len,
                                   const char ***out_models);

// As `XGBoosterDumpModelEx`, with the names and types of `fnum` columns.
int XGBoosterDumpModelExWithFeatures(BoosterHandle handle,
                                     int fnum,
                                     const char **fname,
                                     const char **ftype,
                                     int with_stats,
                                     const char *format,
                                     bst_ulong *out_len,
                                     const char ***out_models);

// The importance of each column that the model uses. `config` has `importance_type`, and may have
// `feature_map`, `feature_names` and `tree_idx`.
int XGBoosterFeatureScore(BoosterHandle handle,
                          const char *config,
                          bst_ulong *out_n_features,
                          const char ***out_features,
                          bst_ulong *out_dim,
                          const bst_ulong **out_shape,
                          const float **out_scores);

// Predicts a matrix. `config` has `type`: 0 for values, 1 margins, 2 and 3 exact and approximate
// SHAP values, 4 and 5 their interactions, or 6 leaves. It may have `iteration_begin`,
// `iteration_end`, `training` and `strict_shape`.
int XGBoosterPredictFromDMatrix(BoosterHandle handle,
                                DMatrixHandle dmat,
                                const char *config,
                                const bst_ulong **out_shape,
                                bst_ulong *out_dim,
                                const float **out_result);

// As `XGBoosterPredictFromDMatrix`, with no shape. `option_mask` adds 1 for margins, 2 for leaves,
// 4 for SHAP values, 16 for interactions and 8 to approximate those. An `ntree_limit` of 0 is none.
int XGBoosterPredict(BoosterHandle handle,
                     DMatrixHandle dmat,
                     int option_mask,
                     unsigned int ntree_limit,
                     int training,
                     bst_ulong *out_len,
                     const float **out_result);

// As `XGBoosterPredictFromDMatrix`, from an array where it lies. `config` may have `missing`, and
// `m` is null or a proxy with a `base_margin`.
int XGBoosterPredictFromDense(BoosterHandle handle,
                              const char *values,
                              const char *config,
                              DMatrixHandle m,
                              const bst_ulong **out_shape,
                              bst_ulong *out_dim,
                              const float **out_result);

// As `XGBoosterPredictFromDense`, from a frame.
int XGBoosterPredictFromColumnar(BoosterHandle handle,
                                 const char *values,
                                 const char *config,
                                 DMatrixHandle m,
                                 const bst_ulong **out_shape,
                                 bst_ulong *out_dim,
                                 const float **out_result);

// As `XGBoosterPredictFromDense`, from compressed rows.
int XGBoosterPredictFromCSR(BoosterHandle handle,
                            const char *indptr,
                            const char *indices,
                            const char *values,
                            bst_ulong ncol,
                            const char *config,
                            DMatrixHandle m,
                            const bst_ulong **out_shape,
                            bst_ulong *out_dim,
                            const float **out_result);

// As `XGBoosterPredictFromDense`, from an array on a GPU. The result is on that GPU.
int XGBoosterPredictFromCudaArray(BoosterHandle handle,
                                  const char *values,
                                  const char *config,
                                  DMatrixHandle proxy,
                                  const bst_ulong **out_shape,
                                  bst_ulong *out_dim,
                                  const float **out_result);

// As `XGBoosterPredictFromDense`, from a frame on a GPU. The result is on that GPU.
int XGBoosterPredictFromCudaColumnar(BoosterHandle handle,
                                     const char *data,
                                     const char *config,
                                     DMatrixHandle proxy,
                                     const bst_ulong **out_shape,
                                     bst_ulong *out_dim,
                                     const float **out_result);

// Loads a model file. A name that ends in `.json` or `.ubj` decides the format.
int XGBoosterLoadModel(BoosterHandle handle, const char *fname);

// Saves the model, all at once or not at all: as JSON if the name ends in `.json`, or else UBJSON.
int XGBoosterSaveModel(BoosterHandle handle, const char *fname);

// Loads the `len` bytes of a model file, in either format.
int XGBoosterLoadModelFromBuffer(BoosterHandle handle, const void *buf, bst_ulong len);

// The bytes of a model file. `config` has `format`, which is `json` or `ubj`.
int XGBoosterSaveModelToBuffer(BoosterHandle handle,
                               const char *config,
                               bst_ulong *out_len,
                               const char **out_dptr);

// A snapshot: the model with every parameter.
int XGBoosterSerializeToBuffer(BoosterHandle handle, bst_ulong *out_len, const char **out_dptr);

// Loads the `len` bytes of a snapshot, ours or XGBoost's.
int XGBoosterUnserializeFromBuffer(BoosterHandle handle, const void *buf, bst_ulong len);

// Every parameter, as JSON.
int XGBoosterSaveJsonConfig(BoosterHandle handle, bst_ulong *out_len, const char **out_str);

// Takes the parameters that `XGBoosterSaveJsonConfig` gave, here or in XGBoost.
int XGBoosterLoadJsonConfig(BoosterHandle handle, const char *config);

// Sets a parameter. `eval_metric` adds to its list. Whether parameters agree with each other is
// checked by the next call that needs the model.
int XGBoosterSetParam(BoosterHandle handle, const char *name, const char *value);

// Adds a round of trees. `iter` is not used: the booster counts its own rounds.
int XGBoosterUpdateOneIter(BoosterHandle handle, int _iter, DMatrixHandle dtrain);

// Adds a round for the caller's own loss, from arrays of rows by outputs on the host or a GPU.
int XGBoosterTrainOneIter(BoosterHandle handle,
                          DMatrixHandle dtrain,
                          int _iter,
                          const char *grad,
                          const char *hess);

// As `XGBoosterTrainOneIter`, from `len` values each, row after row.
int XGBoosterBoostOneIter(BoosterHandle handle,
                          DMatrixHandle dtrain,
                          float *grad,
                          float *hess,
                          bst_ulong len);

// As `XGBoosterTrainOneIter`, for a tree with vector leaves whose splits come from derivatives of
// their own, which may have fewer outputs.
int XGBoosterTrainOneIterWithSplitGrad(BoosterHandle handle,
                                       DMatrixHandle dtrain,
                                       int _iter,
                                       const char *split_grad,
                                       const char *split_hess,
                                       const char *value_grad,
                                       const char *value_hess);

// Scores `len` named matrices, as `[iter]` and then a tab and `name-metric:score` for each.
int XGBoosterEvalOneIter(BoosterHandle handle,
                         int iter,
                         DMatrixHandle *dmats,
                         const char **evnames,
                         bst_ulong len,
                         const char **out_result);

// The number of rounds so far.
int XGBoosterBoostedRounds(BoosterHandle handle, int *out);

// The message of the last call that failed on this thread.
const char *XGBGetLastError(void);

// Sends every thread's warnings to `callback`, or to standard error if it is null.
int XGBRegisterLogCallback(void (*callback)(const char*));

// A copy of a matrix's categories, or null if none has names. `config` is not used.
int XGDMatrixGetCategories(DMatrixHandle handle, const char *_config, CategoriesHandle *out);

// As `XGDMatrixGetCategories`, with a JSON list that has for each column null, an array of
// integers, or the `offsets` and `values` of strings. Those arrays last as long as `out`.
int XGDMatrixGetCategoriesExportToArrow(DMatrixHandle handle,
                                        const char *_config,
                                        CategoriesHandle *out,
                                        const char **export_out);

// As `XGDMatrixGetCategories`, for a model.
int XGBoosterGetCategories(BoosterHandle handle, const char *_config, CategoriesHandle *out);

// As `XGDMatrixGetCategoriesExportToArrow`, for a model.
int XGBoosterGetCategoriesExportToArrow(BoosterHandle handle,
                                        const char *_config,
                                        CategoriesHandle *out,
                                        const char **export_out);

// Frees categories.
int XGBCategoriesFree(CategoriesHandle handle);

// Makes a tracker, which listens at once. `config` has `n_workers`, and may have `host` (by
// default the loopback), `port`, `sortby` (0 ranks workers by host, 1 by `dmlc_task_id`) and
// `timeout`, the seconds that the workers have to join.
int XGTrackerCreate(const char *config, TrackerHandle *handle);

// What each worker must pass to `XGCommunicatorInit`, as JSON: `dmlc_tracker_uri`,
// `dmlc_tracker_port` and the job's secret, `dmlc_token`.
int XGTrackerWorkerArgs(TrackerHandle handle, const char **args);

// Only checks the handle, since a tracker runs from when it is made.
int XGTrackerRun(TrackerHandle handle, const char *_config);

// Returns once every worker has finalized. It fails if the job does, or after the `timeout` in
// `config`, in seconds.
int XGTrackerWaitFor(TrackerHandle handle, const char *config);

// Frees a tracker, and ends its job if that is still running.
int XGTrackerFree(TrackerHandle handle);

// Makes this thread a worker, and returns once all have come. `config` has the tracker's
// arguments, and may have `dmlc_task_id`, `dmlc_timeout` in seconds, `dmlc_retry`,
// `dmlc_worker_host` and `dmlc_worker_port`. If it names no tracker, the thread works alone.
int XGCommunicatorInit(const char *config);

// Leaves the job.
int XGCommunicatorFinalize(void);

// Returns this worker's rank; 0 outside a job.
int XGCommunicatorGetRank(void);

// Returns the number of workers; 1 outside a job.
int XGCommunicatorGetWorldSize(void);

// Returns 1 if this thread is in a job, and otherwise 0.
int XGCommunicatorIsDistributed(void);

// Has the tracker print `message`, or outside a job logs it.
int XGCommunicatorPrint(const char *message);

// This machine's name.
int XGCommunicatorGetProcessorName(const char **name_str);

// Gives every worker the `size` bytes of the worker `root`.
int XGCommunicatorBroadcast(void *send_receive_buffer, size_t size, int root);

// Combines `count` numbers with their twins on the other workers. `data_type` is 1 or 2 for floats
// of 32 or 64 bits, 4 to 7 for signed integers of 8 to 64 bits, and 8 to 11 for unsigned ones.
// `op` is 0 to 5: maximum, minimum, sum, and for integers bitwise and, or and exclusive or.
int XGCommunicatorAllreduce(void *send_receive_buffer, size_t count, int data_type, int op);

// Ends the job, telling the other workers this thread's last error.
int XGCommunicatorSignalError(void);

// The version of XGBoost that this library stands in for. Any pointer may be null.
void XGBoostVersion(int *major, int *minor, int *patch);

// How the library was built, as JSON. `TENSORWOOD_VERSION` tells it from XGBoost.
int XGBuildInfo(const char **out);

// Changes this thread's `verbosity`, `nthread`, `use_rmm` or `use_cuda_async_pool`.
int XGBSetGlobalConfig(const char *config);

// This thread's settings, as JSON.
int XGBGetGlobalConfig(const char **out_config);

// Frees a matrix or a proxy, and every result that it has returned.
int XGDMatrixFree(DMatrixHandle handle);

// Copies an array. `config` may have `missing` and `nthread`.
int XGDMatrixCreateFromDense(const char *data, const char *config, DMatrixHandle *out);

// Copies compressed rows. An absent entry is missing.
int XGDMatrixCreateFromCSR(const char *indptr,
                           const char *indices,
                           const char *data,
                           bst_ulong ncol,
                           const char *config,
                           DMatrixHandle *out);

// Copies compressed columns. An absent entry is missing.
int XGDMatrixCreateFromCSC(const char *indptr,
                           const char *indices,
                           const char *data,
                           bst_ulong nrow,
                           const char *config,
                           DMatrixHandle *out);

// Copies a frame: a JSON list of columns, each an array or a pair of names and codes.
int XGDMatrixCreateFromColumnar(const char *data, const char *config, DMatrixHandle *out);

// Copies an array that is on a GPU, within that GPU.
int XGDMatrixCreateFromCudaArrayInterface(const char *data,
                                          const char *config,
                                          DMatrixHandle *out);

// Copies a frame that is on a GPU to the host.
int XGDMatrixCreateFromCudaColumnar(const char *data, const char *config, DMatrixHandle *out);

// Copies `nrow` rows of `ncol` values.
int XGDMatrixCreateFromMat(const float *data,
                           bst_ulong nrow,
                           bst_ulong ncol,
                           float missing,
                           DMatrixHandle *out);

// As `XGDMatrixCreateFromMat`, on `nthread` threads.
int XGDMatrixCreateFromMat_omp(const float *data,
                               bst_ulong nrow,
                               bst_ulong ncol,
                               float missing,
                               DMatrixHandle *out,
                               int nthread);

// Reads the file that `uri` in `config` names: LIBSVM, CSV, Parquet or a saved matrix.
int XGDMatrixCreateFromURI(const char *config, DMatrixHandle *out);

// Copies the rows that `idxset` lists. A matrix with query groups is refused.
int XGDMatrixSliceDMatrix(DMatrixHandle handle,
                          const int *idxset,
                          bst_ulong len,
                          DMatrixHandle *out);

// As `XGDMatrixSliceDMatrix`, but query groups may be cut if `allow_groups` is set.
int XGDMatrixSliceDMatrixEx(DMatrixHandle handle,
                            const int *idxset,
                            bst_ulong len,
                            DMatrixHandle *out,
                            int allow_groups);

// The number of rows.
int XGDMatrixNumRow(DMatrixHandle handle, bst_ulong *out);

// The number of columns.
int XGDMatrixNumCol(DMatrixHandle handle, bst_ulong *out);

// The number of values that are not missing.
int XGDMatrixNumNonMissing(DMatrixHandle handle, bst_ulong *out);

// Gives 0: data is always split by row.
int XGDMatrixDataSplitMode(DMatrixHandle handle, bst_ulong *out);

// Writes the values as compressed rows. `out_indptr` needs room for one more than the rows, and
// the others for `XGDMatrixNumNonMissing`. A binned matrix gives the lowest value of each bin.
int XGDMatrixGetDataAsCSR(DMatrixHandle handle,
                          const char *config,
                          bst_ulong *out_indptr,
                          unsigned int *out_indices,
                          float *out_data);

// Two arrays: where each column's cuts start, and the cuts. A matrix of values has them once it
// has been trained on.
int XGDMatrixGetQuantileCut(DMatrixHandle handle,
                            const char *config,
                            const char **out_indptr,
                            const char **out_data);

// Saves a matrix in tensorwood's own format, which `XGDMatrixCreateFromURI` reads.
int XGDMatrixSaveBinary(DMatrixHandle handle, const char *fname, int _silent);

// Sets `label`, `weight`, `base_margin`, `label_lower_bound`, `label_upper_bound`,
// `feature_weights`, `group` or `qid` from an array on the host or a GPU. An empty one removes it.
int XGDMatrixSetInfoFromInterface(DMatrixHandle handle, const char *field, const char *data);

// As `XGDMatrixSetInfoFromInterface`, from `size` values. `type` is 1 for `float`, 2 for `double`,
// 3 for `uint32_t` and 4 for `uint64_t`.
int XGDMatrixSetDenseInfo(DMatrixHandle handle,
                          const char *field,
                          const void *data,
                          bst_ulong size,
                          int type);

// As `XGDMatrixSetInfoFromInterface`, from `len` values.
int XGDMatrixSetFloatInfo(DMatrixHandle handle,
                          const char *field,
                          const float *array,
                          bst_ulong len);

// As `XGDMatrixSetInfoFromInterface`, from `len` values.
int XGDMatrixSetUIntInfo(DMatrixHandle handle,
                         const char *field,
                         const unsigned int *array,
                         bst_ulong len);

// A field, or `group_ptr`, as an array that lasts until the field is set again.
int XGDMatrixGetInfoRef(DMatrixHandle handle, const char *field, const char **out_array);

// As `XGDMatrixGetInfoRef`, for any field but `group_ptr`.
int XGDMatrixGetFloatInfo(DMatrixHandle handle,
                          const char *field,
                          bst_ulong *out_len,
                          const float **out_dptr);

// As `XGDMatrixGetInfoRef`, for `group_ptr`: where each query group starts, and the last ends.
int XGDMatrixGetUIntInfo(DMatrixHandle handle,
                         const char *field,
                         bst_ulong *out_len,
                         const unsigned int **out_dptr);

// Sets each column's `feature_name` or `feature_type`. A `size` of 0 removes them.
int XGDMatrixSetStrFeatureInfo(DMatrixHandle handle,
                               const char *field,
                               const char **features,
                               bst_ulong size);

// Each column's `feature_name` or `feature_type`, or none.
int XGDMatrixGetStrFeatureInfo(DMatrixHandle handle,
                               const char *field,
                               bst_ulong *size,
                               const char ***out_features);

// Makes a proxy, to describe batches to or to give a prediction its `base_margin`.
int XGProxyDMatrixCreate(DMatrixHandle *out);

// Lends a proxy an array, until the iterator is next called.
int XGProxyDMatrixSetDataDense(DMatrixHandle handle, const char *data);

// Lends a proxy compressed rows.
int XGProxyDMatrixSetDataCSR(DMatrixHandle handle,
                             const char *indptr,
                             const char *indices,
                             const char *data,
                             bst_ulong ncol);

// Lends a proxy a frame.
int XGProxyDMatrixSetDataColumnar(DMatrixHandle handle, const char *data);

// Lends a proxy an array that is on a GPU.
int XGProxyDMatrixSetDataCudaArrayInterface(DMatrixHandle handle, const char *data);

// Lends a proxy a frame that is on a GPU.
int XGProxyDMatrixSetDataCudaColumnar(DMatrixHandle handle, const char *data);

// Copies an iterator's batches. `next` describes one to `proxy`, or returns 0 after the last. They
// stay on disk if `config` has a `cache_prefix`, and otherwise in memory.
int XGDMatrixCreateFromCallback(DataIterHandle iter,
                                DMatrixHandle proxy,
                                void (*reset)(DataIterHandle),
                                int (*next)(DataIterHandle),
                                const char *config,
                                DMatrixHandle *out);

// As `XGDMatrixCreateFromCallback`, keeping only bins, in memory: those of `reference` unless it is null, or
// else at most `max_bin` in `config` for each column.
int XGQuantileDMatrixCreateFromCallback(DataIterHandle iter,
                                        DMatrixHandle proxy,
                                        DMatrixHandle reference,
                                        void (*reset)(DataIterHandle),
                                        int (*next)(DataIterHandle),
                                        const char *config,
                                        DMatrixHandle *out);

// As `XGQuantileDMatrixCreateFromCallback`, with the bins in pages on disk: in the folder of the
// `cache_prefix` in `config`, or else the temporary one. `min_cache_page_bytes` sets their size.
int XGExtMemQuantileDMatrixCreateFromCallback(DataIterHandle iter,
                                              DMatrixHandle proxy,
                                              DMatrixHandle reference,
                                              void (*reset)(DataIterHandle),
                                              int (*next)(DataIterHandle),
                                              const char *config,
                                              DMatrixHandle *out);

// Copies batches of compressed rows. `callback` hands one to the function that it is given, or
// returns 0 after the last. They stay in memory if `cache_info` is null or empty, and otherwise on
// disk, as under that `cache_prefix`.
int XGDMatrixCreateFromDataIter(DataIterHandle data_handle,
                                int (*callback)(DataIterHandle,
                                                int(*)(DataHolderHandle, XGBoostBatchCSR),
                                                DataHolderHandle),
                                const char *cache_info,
                                float missing,
                                DMatrixHandle *out);

// Loads and verifies the file at `path`.
int TwProgramLoad(const char *path, TwProgramHandle *out);

// As `TwProgramLoad`, from a file's bytes, which are not needed afterwards.
int TwProgramLoadFromBuffer(const void *bytes, size_t len, TwProgramHandle *out);

// Frees a program, and every result that it has returned.
int TwProgramFree(TwProgramHandle handle);

// The names of its methods.
int TwProgramGetMethods(TwProgramHandle handle, size_t *out_len, const char ***out_names);

// The names of a method's parameters, and their types, such as `Tensor` or `Optional[int]`. A null
// `method` is `forward`.
int TwProgramGetArguments(TwProgramHandle handle,
                          const char *method,
                          size_t *out_len,
                          const char ***out_names,
                          const char ***out_types);

// Runs a method, or `forward` for null, on `len` inputs, which it only reads. A tensor of one
// element may stand for a number or a str, and one that is returned is a tensor with no dimension.
int TwProgramRun(TwProgramHandle handle,
                 const char *method,
                 const TwTensor *inputs,
                 size_t len,
                 size_t *out_len,
                 const TwTensor **out_tensors);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORWOOD_H */

// XGBoost's names for the types of the callbacks.
typedef int XGBCallbackSetData(DataHolderHandle, XGBoostBatchCSR);
typedef int XGBCallbackDataIterNext(DataIterHandle, XGBCallbackSetData *, DataHolderHandle);
typedef int XGDMatrixCallbackNext(DataIterHandle);
typedef void DataIterResetCallback(DataIterHandle);
