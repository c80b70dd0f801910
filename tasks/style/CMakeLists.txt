target_sources(stapes_tasks PRIVATE ../journal.cpp)
