// What the emulator tells AddressSanitizer. In other builds these do nothing.
#pragma once

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace stapes::simt {

struct Region {
  const void* start = nullptr;
  size_t bytes = 0;
};

#ifdef __SANITIZE_ADDRESS__
inline void poison(Region region) { __asan_poison_memory_region(region.start, region.bytes); }
inline void unpoison(Region region) { __asan_unpoison_memory_region(region.start, region.bytes); }
inline void leaving_for(Region stack, void** saved) { __sanitizer_start_switch_fiber(saved, stack.start, stack.bytes); }
inline void arrived_from(Region& stack, void* saved) {
  __sanitizer_finish_switch_fiber(saved, &stack.start, &stack.bytes);
}
#else
inline void poison(Region /*region*/) {}
inline void unpoison(Region /*region*/) {}
inline void leaving_for(Region /*stack*/, void** /*saved*/) {}
inline void arrived_from(Region& /*stack*/, void* /*saved*/) {}
#endif

}  // namespace stapes::simt
