"""padless's tagging, timed as the others' is: with_padless.py FOLDER RUN"""

import sys

from common import report_tagging

import padless

if __name__ == "__main__":
    report_tagging(sys.argv[1], padless.load(sys.argv[2]).tag)
