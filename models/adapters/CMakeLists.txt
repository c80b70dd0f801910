target_sources(stapes_models PRIVATE adapter.cpp cross_attention.cpp frame_stack.cpp qformer.cpp shape.cpp)
