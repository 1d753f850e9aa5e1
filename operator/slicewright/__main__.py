from slicewright.cli import main

main()
