from mrfreg.cli import main

main()
