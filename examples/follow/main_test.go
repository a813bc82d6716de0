package main

func Example() {
	main()
	// Output:
	// tea 40
	// coffee 40
	// cake 20
}
