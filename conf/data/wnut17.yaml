defaults: [files, _self_]

corpus:
  name: wnut17
  credit: >-  # for the model's card
    WNUT-17 Emerging Entities, annotated by crowd workers and adjudicated by the organisers
    (Derczynski et al. 2017). CC BY 4.0.
  url: https://raw.githubusercontent.com/leondz/emerging_entities_17/e52a2d2a71ac1a051ca2d532eef28653c5c02603/
  files:
    train:
      name: wnut17train.conll
      sha256: 731820e13f71af324c6b55a1575ec2ce59fbaa2a0806f8f0400b98d56cd6a7a5
    val:
      name: emerging.dev.conll
      sha256: e053b752b8155113ca66e7db08af5f2f5f43ab993694e4774f1ec5bad42312d8
    test:
      name: emerging.test.annotated
      sha256: 2aa79b764e56ec9264a1b30fdd9b70195bd00ff400b62edd8f399d5f13c178f0
