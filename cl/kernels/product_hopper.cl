// The external product with a key entry that Hopper's copy engine brings to local memory, while the chain works. The
// chain is a work-group's first four warps, and a team is a warp.
// One work-item of the fifth warp, the feeder, asks for the entries.

#define FEEDER (2 * ITEMS)
#define ENTRY (4 * POINTS)
// Only the chain's warps reach this barrier, each of them whole. PTX's own example of a producer and a consumer does the same.
#define SYNC_CHAIN() __asm__ volatile("bar.sync 1, 128;" ::: "memory")
#define SYNC_WARP() __asm__ volatile("bar.warp.sync -1;" ::: "memory")

// Steps take the first SLOTS slots in turn. Each has two of PTX's barriers, which count the times that it has been filled and
// emptied.
typedef struct __attribute__((aligned(128))) {
  double2 slots[2][ENTRY];
  ulong filled[SLOTS], emptied[SLOTS];
} Stage;

INLINE uint address(local const void *pointer) { return (uint)(size_t)pointer; }

// The whole work-group must call this, and then pass a barrier.
INLINE void open_stage(local Stage *stage) {
  if (get_local_id(0) >= SLOTS) return;
  __asm__ volatile("mbarrier.init.shared::cta.b64 [%0], 1; mbarrier.init.shared::cta.b64 [%1], %2; fence.proxy.async;" ::
                   "r"(address(stage->filled + get_local_id(0))), "r"(address(stage->emptied + get_local_id(0))),
                   "r"(ITEMS / TEAM) : "memory");
}

// Waits until a step's slot has been filled, or emptied.
INLINE void await(local const ulong *barriers, uint step) {
  __asm__ volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::
                   "r"(address(barriers + step % SLOTS)), "r"(step / SLOTS % 2) : "memory");
}

// Returns when the entry has been copied.
INLINE void feed(local Stage *stage, uint step, global const double2 *entry) {
  if (step >= SLOTS) await(stage->emptied, step - SLOTS);
  // The engine must come after the slot's last readers.
  __asm__ volatile("fence.proxy.async.shared::cta;"
                   "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%2], %3;"
                   "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %3, [%2];" ::
                   "r"(address(stage->slots[step % SLOTS])), "l"(entry), "r"(address(stage->filled + step % SLOTS)),
                   "r"(16 * ENTRY) : "memory");
  await(stage->filled, step);
}

// Where a bundle keeps one of a quad's 16 values, by point and then polynomial. Eight neighbouring quads never share a bank.
INLINE uint in_bundle(uint quad, uint value) { return 16 * quad + (value ^ quad % 8); }

// As in `product.cl`.
INLINE void external_product(double2 *z, local Stage *stage, uint step, const Twiddles *w, local double2 *cells) {
  outer_stages(z, 0, w, true);
  put(z, cells, 0);
  SYNC_CHAIN();
  await(stage->filled, step);
  take(z, cells, 1);
  outer_stages(z, 1, w, true);
  put(z, cells, 1);
  SYNC_WARP();

  local const double2 *entry = stage->slots[step % SLOTS];
  double2 quads[QUADS][2][4], key[4][4];
  UNROLL for (int q = 0; q < QUADS; q++) take_quad(quads[q], cells, q, w);
  UNROLL for (int q = 0; q < QUADS; q++) {
    UNROLL for (int i = 0; i < 16; i++)
      key[i / 4][i % 4] = entry[MULTI_BIT ? in_bundle(own_quad(q), i) : i % 4 * POINTS + place(i / 4) + own_quad(q)];
    put_product(quads[q], key, cells, q, w);
  }
  SYNC_WARP();
  if (get_local_id(0) % 32 == 0)
    __asm__ volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address(stage->emptied + step % SLOTS)) : "memory");

  take(z, cells, 1);
  outer_stages(z, 1, w, false);
  put(z, cells, 1);
  SYNC_CHAIN();
  take(z, cells, 0);
  outer_stages(z, 0, w, false);
}
