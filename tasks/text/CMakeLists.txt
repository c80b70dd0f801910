target_sources(stapes_tasks PRIVATE
  bertscore.cpp
  candidates.cpp
  chat.cpp
  rephrase.cpp)
