from experiments.check_gpu import main

if __name__ == "__main__":
    main()
