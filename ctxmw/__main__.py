from ctxmw.cli import main

main()
