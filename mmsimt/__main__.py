from mmsimt.cli import main

main()
