// Preloaded in front of libOpenCL, to make a sound driver misbehave. `tests/suite/driver.rs` steers it through `shim`.
//
// It also calls every device a GPU, so that `auto` takes one, and puts $PLANT_NEW for $PLANT_OLD in kernels' sources.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef intptr_t word;
enum { ONCE, LATE, FOR_GOOD };

struct {
    // The calls before the one that fails, and which count: 1 for those that set a device up, 2 for the rest.
    _Atomic long countdown, counted;
    // How it fails. A LATE command is dropped, like all after it until a wait, which gets its status.
    _Atomic long manner, status;
    // The largest buffer, the faults that were given, and the references to objects that are held.
    _Atomic long largest, faults, references;
} shim = {.countdown = -1, .largest = INTPTR_MAX};
static _Atomic long owed;

static int status_of(long group) {
    if (!(shim.counted & group) || shim.countdown < 0) return 0;
    if (shim.countdown > 0) return shim.countdown--, 0;
    if (shim.manner != FOR_GOOD) shim.countdown = -1;
    return shim.faults++, shim.status;
}

#define WORDS word a, word b, word c, word d, word e, word f, word g, word h, word i
#define REAL(name) ((word(*)(WORDS))dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f, g, h, i)

// Not every entry point has nine arguments, but on 64-bit Linux those that it lacks are harmless.
#define CREATE(name, group, error, refusal)                            \
    word name(WORDS) {                                                 \
        const int status = refusal ? shim.faults++, -4 : status_of(group); \
        if (status) return *(int *)error = status, 0;                  \
        const word object = REAL(name);                                \
        return shim.references += object != 0, object;                 \
    }
#define PLAIN(name, group) \
    int name(WORDS) { const int status = status_of(group); return status ? status : REAL(name); }
#define COMMAND(name)                                                  \
    int name(WORDS) {                                                  \
        const int status = owed ? owed : status_of(2);                 \
        if (status && shim.manner == LATE) return owed = status, 0;    \
        return status ? status : REAL(name);                           \
    }
#define WAIT(name)                                                     \
    int name(WORDS) {                                                  \
        const int late = owed, status = late ? late : status_of(2);    \
        return owed = 0, status ? status : REAL(name);                 \
    }
#define COUNT(kind)                                                                \
    int clRetain##kind(WORDS) { return shim.references++, REAL(clRetain##kind); }  \
    int clRelease##kind(WORDS) { return shim.references--, REAL(clRelease##kind); }

CREATE(clCreateContext, 1, f, 0) CREATE(clCreateCommandQueue, 1, d, 0) CREATE(clCreateProgramWithBinary, 1, g, 0)
CREATE(clCreateKernel, 1, c, 0) PLAIN(clBuildProgram, 1) PLAIN(clGetProgramBuildInfo, 1)
CREATE(clCreateBuffer, 2, e, c > shim.largest) PLAIN(clSetKernelArg, 2) PLAIN(clFlush, 2)
COMMAND(clEnqueueWriteBuffer) COMMAND(clEnqueueCopyBuffer) COMMAND(clEnqueueFillBuffer) COMMAND(clEnqueueNDRangeKernel)
WAIT(clEnqueueReadBuffer) WAIT(clFinish)
COUNT(Context) COUNT(CommandQueue) COUNT(Program) COUNT(Kernel) COUNT(MemObject)

int clGetDeviceInfo(WORDS) {
    const int status = REAL(clGetDeviceInfo), device_type = 0x1000, gpu = 4;
    if ((int)b == device_type && d) *(uint64_t *)d = gpu;
    return status;
}

word clCreateProgramWithSource(WORDS) {
    const int status = status_of(1);
    if (status) return *(int *)e = status, 0;
    const char *old = getenv("PLANT_OLD"), *new = getenv("PLANT_NEW"), *source = *(char **)c;
    const char *at = old && new ? strstr(source, old) : 0;
    const char *parts[] = {source, new, at ? at + strlen(old) : 0};
    const size_t lengths[] = {at ? at - source : 0, 0, 0};
    if (at) b = 3, c = (word)parts, d = (word)lengths;
    const word program = REAL(clCreateProgramWithSource);
    return shim.references += program != 0, program;
}
