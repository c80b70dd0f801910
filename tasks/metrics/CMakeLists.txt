add_library(stapes_metrics STATIC
  bleu.cpp
  edit_distance.cpp
  error_rate.cpp
  meteor.cpp
  metrics.cpp
  porter_stemmer.cpp
  wordnet.cpp)
stapes_layer(stapes_metrics)
target_link_libraries(stapes_metrics PUBLIC stapes_data)
