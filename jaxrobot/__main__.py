from jaxrobot.cli import main

main()
