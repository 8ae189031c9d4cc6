// What every kernel shares. The sizes that no file here defines come from `programs.rs`.

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)

// Told the size of a group, NVIDIA's compiler ignores the host's choice of registers, and chooses worse.
#ifdef REGISTERS_CHOSEN
#define ITEMS_IN_GROUP(count)
#else
#define ITEMS_IN_GROUP(count) __attribute__((reqd_work_group_size(count, 1, 1)))
#endif

// A LEAN build gives up some unrolling and reading ahead, to need fewer registers.
#if LEAN
#define UNROLL_BY(usual, lean) _Pragma(lean)
#else
#define UNROLL_BY(usual, lean) _Pragma(usual)
#endif

// Words in a ciphertext under the large key.
#define LARGE (N + 1)
