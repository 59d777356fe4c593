defaults: [files, _self_]

corpus:
  name: ncbi_disease
  credit: >-  # for the model's card
    The NCBI Disease Corpus, annotated at the US National Library of Medicine
    (Doğan, Leaman and Lu 2014). Public domain.
  url: https://raw.githubusercontent.com/spyysalo/ncbi-disease/5a266c6fc76fb2b5184cfa397ff0a5ecdb133aec/original-data/
  files:
    train:
      name: NCBItrainset_corpus.txt
      folder: train/  # at the url
      sha256: f311381b28a6d0f641f57f4a963bb83619c2bdec5cd9caabb1381f894d5db817
    val:
      name: NCBIdevelopset_corpus.txt
      folder: devel/
      sha256: 02db559974624ae9cbe6cd95d64d953e6926bb63afb6b25b63e53bd8b41a4b55
    test:
      name: NCBItestset_corpus.txt
      folder: test/
      sha256: 61c8050bf6979ef7b943ec1158dfc03b651ea3367d4c37356f9de4841e85c9a3
