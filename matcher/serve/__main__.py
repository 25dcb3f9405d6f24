import sys

from matcher.cli import main

main(["serve", *sys.argv[1:]])
