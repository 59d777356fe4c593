defaults: [files, _self_]

corpus:
  name: ud_ewt
  credit: >-  # for the model's card
    Universal Dependencies English Web Treebank 2.16, annotated by its contributors
    (Silveira et al. 2014). CC BY-SA 4.0.
  url: https://raw.githubusercontent.com/UniversalDependencies/UD_English-EWT/4c89b5833a70aa5ed3a00bad2f23f57992cc7df8/
  files:
    train:
      name: en_ewt-ud-train.conllu
      sha256: 3fb78e2b55482c8ee00caa653af436c88c9e5bc9a73ce26e4ae3ddc79d2b7e7b
    val:
      name: en_ewt-ud-dev.conllu
      sha256: 531a54ff90d6ab12201c5a50c3e78e6ddac4de69abc4bce5d275d3cd29efe2b6
    test:
      name: en_ewt-ud-test.conllu
      sha256: e266e515a0a7547657ed3d90d9ba46487d6bd251f27ad4269d4e8a427c8555cd
tag_column: upos  # or xpos
