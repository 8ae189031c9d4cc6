// Runs `negation.cl` on the first OpenCL device, from the repository's root. It reports whether the compiler still gets a plain
// minus sign wrong, and fails if it gets the kernels' own `NEGATE` wrong.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { ITEMS = 4 };

static void check(cl_int status, const char *action) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "error: OpenCL could not %s (status %d)\n", action, status);
    exit(1);
}

static char *read_file(const char *path) {
    FILE *file = fopen(path, "r");
    char *text = NULL;
    size_t capacity = 0;
    if (!file || getdelim(&text, &capacity, '\0', file) < 0) {
        perror(path);
        exit(1);
    }
    fclose(file);
    return text;
}

// Builds the kernel after a prelude that defines `NEGATE`, prints its results, and says whether they are right.
static bool negates_rightly(cl_device_id device, const char *name, const char *prelude) {
    cl_int status;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "create a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "create a queue");
    const char *sources[] = {prelude, read_file("tests/driver/negation.cl")};
    cl_program program = clCreateProgramWithSource(context, 2, sources, NULL, &status);
    check(status, "take the source");
    check(clBuildProgram(program, 1, &device, "-cl-std=CL1.2", NULL, NULL), "build the program");
    cl_kernel kernel = clCreateKernel(program, "negation", &status);
    check(status, "create the kernel");

    double input[ITEMS] = {1, 2, 3, 4}, before[ITEMS] = {0}, after[ITEMS] = {0};
    double *const arguments[] = {input, before, after};
    cl_mem buffers[3];
    for (int i = 0; i < 3; i++) {
        buffers[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof input, arguments[i], &status);
        check(status, "create a buffer");
        check(clSetKernelArg(kernel, i, sizeof buffers[i], &buffers[i]), "set an argument");
    }
    const size_t items = ITEMS;
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL), "launch the kernel");
    for (int i = 1; i < 3; i++)
        check(clEnqueueReadBuffer(queue, buffers[i], CL_TRUE, 0, sizeof input, arguments[i], 0, NULL, NULL), "read a result");

    bool right = true;
    printf("%s gives, after the barrier:", name);
    for (int i = 0; i < ITEMS; i++) {
        printf(" %g", after[i]);
        right &= before[i] == -input[i] && after[i] == -input[i];
    }
    puts(right ? " (right)" : " (wrong)");
    return right;
}

int main(void) {
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL), "find a platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "find a device");
    negates_rightly(device, "a minus sign", "#define NEGATE(x) (-(x))\n");
    return negates_rightly(device, "NEGATE", read_file("cl/kernels/common.cl")) ? 0 : 1;
}
