from bisect_nn.cli import main

main()
