// Synonyms from WordNet's database files, which are searched where they lie, so opening them costs no time.
#pragma once

#include <unordered_map>
#include <vector>

#include "runtime/files/file.h"

namespace stapes {

class WordNet {
 public:
  // $WNSEARCHDIR, or else the folder of Debian's wordnet-base.
  static std::filesystem::path folder();
  static bool is_installed();

  WordNet();

  // The single words in every synset of the word or of a base form of it, in their own letter case: what NLTK's
  // wordnet.synsets() leads to. A word may come more than once.
  std::vector<std::string> synonyms(std::string_view word) const;

 private:
  struct PartOfSpeech {
    MappedFile index, data, exception_list;
    std::string_view endings;                                           // Pairs such as "ies>y", with spaces between.
    std::unordered_map<std::string_view, std::string_view> exceptions;  // An inflected form, and its base forms.

    std::vector<std::string> forms_of(std::string_view word) const;
    void append_synonyms(std::vector<std::string>& words, std::string_view form) const;
  };

  std::vector<PartOfSpeech> parts_;
};

}  // namespace stapes
