"""Scoring predicted tags against gold tags: accuracy, entity F1, confusions and mistakes."""
