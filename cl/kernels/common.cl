// Every program starts with this file. A size that no kernel file defines is a build option, from `cl/src/programs.rs`.
//
// Kernels reinterpret vectors as others with more or fewer elements, which OpenCL leaves to the device. They assume little-endian
// order. The host refuses other devices, and its trials would show any other order.

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)

// Declares a kernel's work-group size. NVIDIA's compiler ignores the host's limit on registers when the size is declared, and
// its own choice is slower. So a build that sets a limit defines REGISTERS_CHOSEN, which leaves the declaration out.
#ifdef REGISTERS_CHOSEN
#define ITEMS_IN_GROUP(count)
#else
#define ITEMS_IN_GROUP(count) __attribute__((reqd_work_group_size(count, 1, 1)))
#endif

// Chooses between two unrolling pragmas. A LEAN build unrolls less, because AMD's compiler would
// otherwise run out of the 256 registers that a Radeon's work-item has. It gives the same bytes.
#if LEAN
#define UNROLL_BY(usual, lean) _Pragma(lean)
#else
#define UNROLL_BY(usual, lean) _Pragma(usual)
#endif

// Kernels negate a double or a double2 with these macros, and never with a minus sign. Intel's compiler for CPUs (2026.2) treats
// the result of a floating-point negation as the same in every work-item: after a barrier, all of them have the last one's value.
// `tests/driver/negation.cl` shows it. The optimiser moves and shares negations, so one that crosses no barrier in the source
// is not safe either. Flipping the sign bit gives the same bits. It is done on 32-bit words, because LLVM can turn the flip of
// a whole `ulong` back into a negation. Other compilers keep the minus sign, which costs a GPU no instruction.
#ifdef __INTEL_LLVM_COMPILER
#define NEGATE(x) as_double(as_uint2(x) ^ (uint2)(0, 1u << 31))
#define NEGATE_PAIR(x) as_double2(as_uint4(x) ^ (uint4)(0, 1u << 31, 0, 1u << 31))
#else
#define NEGATE(x) (-(x))
#define NEGATE_PAIR(x) (-(x))
#endif

// The words in an LWE ciphertext under the large key, which is the one that sample extraction gives: N of mask, then the body.
#define LARGE (N + 1)
