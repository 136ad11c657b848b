from experiments.wide_search import main

if __name__ == "__main__":
    main()
