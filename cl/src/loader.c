// Linked in place of libOpenCL, so that a program builds and starts without it. Each entry point that
// Lockstep uses looks up the real one on first use.
//
// Every OpenCL argument is an integer or a pointer, and 64-bit Linux passes each in a word of its own.
// So a forwarder needs to know only how many there are.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>

typedef intptr_t word;

static void *driver;

// A tool such as Oclgrind preloads its own OpenCL, which then comes before the system's.
static void open_driver(void) {
    const char *file = dlsym(RTLD_DEFAULT, "clGetPlatformIDs") ? 0 : "libOpenCL.so.1";
    driver = dlopen(file, RTLD_NOW);
}

static void *look_up(const char *name) {
    static pthread_once_t opened = PTHREAD_ONCE_INIT;
    pthread_once(&opened, open_driver);
    return driver ? dlsym(driver, name) : 0;
}

#define LIST0(type)
#define LIST1(type) type a1
#define LIST2(type) LIST1(type), type a2
#define LIST3(type) LIST2(type), type a3
#define LIST4(type) LIST3(type), type a4
#define LIST5(type) LIST4(type), type a5
#define LIST6(type) LIST5(type), type a6
#define LIST7(type) LIST6(type), type a7
#define LIST8(type) LIST7(type), type a8
#define LIST9(type) LIST8(type), type a9

// Hidden, so that the real library's calls to its own entry points never come here.
#define FORWARD(name, count, missing)                                                     \
    __attribute__((visibility("hidden"))) word name(LIST##count(word)) {                  \
        static void *_Atomic real;                                                        \
        if (!real) real = look_up(#name);                                                 \
        return real ? ((word(*)(LIST##count(word)))real)(LIST##count()) : missing;        \
    }
// Without a driver, a status is CL_PLATFORM_NOT_FOUND_KHR and an object is null.
#define STATUS(name, count) FORWARD(name, count, -1001)
#define OBJECT(name, count) FORWARD(name, count, 0)

STATUS(clBuildProgram, 6) STATUS(clEnqueueCopyBuffer, 9) STATUS(clEnqueueFillBuffer, 9)
STATUS(clEnqueueNDRangeKernel, 9) STATUS(clEnqueueReadBuffer, 9) STATUS(clEnqueueWriteBuffer, 9) STATUS(clFinish, 1)
STATUS(clFlush, 1) STATUS(clGetCommandQueueInfo, 5) STATUS(clGetContextInfo, 5) STATUS(clGetDeviceIDs, 5)
STATUS(clGetDeviceInfo, 5) STATUS(clGetEventInfo, 5) STATUS(clGetKernelInfo, 5) STATUS(clGetPlatformIDs, 3)
STATUS(clGetPlatformInfo, 5) STATUS(clGetProgramBuildInfo, 6) STATUS(clGetProgramInfo, 5)
STATUS(clReleaseCommandQueue, 1) STATUS(clReleaseContext, 1) STATUS(clReleaseEvent, 1) STATUS(clReleaseKernel, 1)
STATUS(clReleaseMemObject, 1) STATUS(clReleaseProgram, 1) STATUS(clRetainContext, 1) STATUS(clRetainProgram, 1)
STATUS(clSetKernelArg, 4)
OBJECT(clCreateBuffer, 5) OBJECT(clCreateCommandQueue, 4) OBJECT(clCreateContext, 6) OBJECT(clCreateKernel, 3)
OBJECT(clCreateProgramWithBinary, 7) OBJECT(clCreateProgramWithSource, 5)

// Lockstep never calls the rest. A build that keeps dead code, as coverage tools make, still needs them to be defined. They
// give CL_INVALID_OPERATION or null.
#define NO_STATUS(name) __attribute__((visibility("hidden"))) word name(void) { return -59; }
#define NO_OBJECT(name) __attribute__((visibility("hidden"))) word name(void) { return 0; }

NO_STATUS(clCompileProgram) NO_STATUS(clCreateKernelsInProgram) NO_STATUS(clCreateSubDevices)
NO_STATUS(clEnqueueAcquireGLObjects) NO_STATUS(clEnqueueBarrier) NO_STATUS(clEnqueueBarrierWithWaitList)
NO_STATUS(clEnqueueCopyBufferRect) NO_STATUS(clEnqueueCopyBufferToImage) NO_STATUS(clEnqueueCopyImage)
NO_STATUS(clEnqueueCopyImageToBuffer) NO_STATUS(clEnqueueFillImage) NO_STATUS(clEnqueueMarker)
NO_STATUS(clEnqueueMarkerWithWaitList) NO_STATUS(clEnqueueMigrateMemObjects) NO_STATUS(clEnqueueNativeKernel)
NO_STATUS(clEnqueueReadBufferRect) NO_STATUS(clEnqueueReadImage) NO_STATUS(clEnqueueReleaseGLObjects)
NO_STATUS(clEnqueueSVMFree) NO_STATUS(clEnqueueSVMMap) NO_STATUS(clEnqueueSVMMemFill) NO_STATUS(clEnqueueSVMMemcpy)
NO_STATUS(clEnqueueSVMMigrateMem) NO_STATUS(clEnqueueSVMUnmap) NO_STATUS(clEnqueueTask)
NO_STATUS(clEnqueueUnmapMemObject) NO_STATUS(clEnqueueWaitForEvents) NO_STATUS(clEnqueueWriteBufferRect)
NO_STATUS(clEnqueueWriteImage) NO_STATUS(clGetDeviceAndHostTimer) NO_STATUS(clGetEventProfilingInfo)
NO_STATUS(clGetGLContextInfoKHR) NO_STATUS(clGetGLObjectInfo) NO_STATUS(clGetGLTextureInfo) NO_STATUS(clGetHostTimer)
NO_STATUS(clGetImageInfo) NO_STATUS(clGetKernelArgInfo) NO_STATUS(clGetKernelSubGroupInfo)
NO_STATUS(clGetKernelWorkGroupInfo) NO_STATUS(clGetMemObjectInfo) NO_STATUS(clGetPipeInfo) NO_STATUS(clGetSamplerInfo)
NO_STATUS(clGetSupportedImageFormats) NO_STATUS(clReleaseDevice) NO_STATUS(clReleaseSampler)
NO_STATUS(clRetainCommandQueue) NO_STATUS(clRetainDevice) NO_STATUS(clRetainEvent) NO_STATUS(clRetainKernel)
NO_STATUS(clRetainMemObject) NO_STATUS(clRetainSampler) NO_STATUS(clSVMFree) NO_STATUS(clSetDefaultDeviceCommandQueue)
NO_STATUS(clSetEventCallback) NO_STATUS(clSetKernelArgSVMPointer) NO_STATUS(clSetKernelExecInfo)
NO_STATUS(clSetMemObjectDestructorCallback) NO_STATUS(clSetUserEventStatus) NO_STATUS(clUnloadCompiler)
NO_STATUS(clWaitForEvents)
NO_OBJECT(clGetExtensionFunctionAddress) NO_OBJECT(clCloneKernel) NO_OBJECT(clCreateCommandQueueWithProperties)
NO_OBJECT(clCreateContextFromType) NO_OBJECT(clCreateFromGLBuffer) NO_OBJECT(clCreateFromGLRenderbuffer)
NO_OBJECT(clCreateFromGLTexture) NO_OBJECT(clCreateFromGLTexture2D) NO_OBJECT(clCreateFromGLTexture3D)
NO_OBJECT(clCreateImage) NO_OBJECT(clCreateImage2D) NO_OBJECT(clCreateImage3D) NO_OBJECT(clCreatePipe)
NO_OBJECT(clCreateProgramWithBuiltInKernels) NO_OBJECT(clCreateProgramWithIL) NO_OBJECT(clCreateSampler)
NO_OBJECT(clCreateSamplerWithProperties) NO_OBJECT(clCreateSubBuffer) NO_OBJECT(clCreateUserEvent)
NO_OBJECT(clEnqueueMapBuffer) NO_OBJECT(clEnqueueMapImage) NO_OBJECT(clGetExtensionFunctionAddressForPlatform)
NO_OBJECT(clLinkProgram) NO_OBJECT(clSVMAlloc)
