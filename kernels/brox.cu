// Brox, Bruhn, Papenberg and Weickert (2004). src/flow/reference/brox.rs explains the symbols.
#include "brox/images.cuh"
#include "brox/sweep.cuh"
