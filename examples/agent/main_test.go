package main

func Example() {
	main()
	// Output:
	// "Hello there" has 2 words.
	// "Tea for two" has 3 words.
}
