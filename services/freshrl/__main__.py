from freshrl.cli.app import main
from freshrl.inline import install_inherited_payload

if __name__ == "__main__":
    install_inherited_payload()
    main()
