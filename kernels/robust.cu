// The robust method. src/flow/robust/ has a file of the same name for each of these, which explains the
// steps and their constants. Both must give the same bits, so keep the operations in the same order,
// and use no `fmaf` and no approximate functions.
#include "robust/check.cuh"
#include "robust/fill.cuh"
#include "robust/images.cuh"
#include "robust/median.cuh"
#include "robust/repeats.cuh"
#include "robust/search.cuh"
