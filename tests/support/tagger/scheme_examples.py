"""The same entities, written in each tagging scheme."""

TAGS_IN_SCHEME = {
    "bio": "B-P O B-L I-L I-L B-L B-P I-P O",
    "iob1": "I-P O I-L I-L I-L B-L I-P I-P O",
    "ioe": "E-P O I-L I-L E-L E-L I-P E-P O",
    "bioes": "S-P O B-L I-L E-L S-L B-P E-P O",
    "bilou": "U-P O B-L I-L L-L U-L B-P L-P O",
    "bmes": "S-P O B-L M-L E-L S-L B-P E-P O",
}
