// Farnebäck (2003). src/flow/reference/farneback.rs explains the symbols.
#include "farneback/expand.cuh"
#include "farneback/iterate.cuh"
