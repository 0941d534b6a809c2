// Stands in for NVIDIA's driver. It has two GPUs, and answers DRIVER_CODE when one is opened.

#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, COMPUTE_CAPABILITY_MINOR = 76 };

static int give(int *place, int value) {
    *place = value;
    return 0;
}

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { return give(version, 12000); }
int cuDeviceGetCount(int *count) { return give(count, 2); }
int cuDeviceGet(int *device, int ordinal) { return give(device, ordinal); }
int cuGetErrorName(int code, const char **name) { return INVALID_VALUE; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return atoi(getenv("DRIVER_CODE")); }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    return give(value, attribute == COMPUTE_CAPABILITY_MINOR ? 0 : 8);
}

int cuDeviceGetName(char *name, int room, int device) {
    strncpy(name, "Test card", room);
    return 0;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    *bytes = 1 << 30;
    return 0;
}
