package main

func Example() {
	main()
	// Output:
	// 0 tick from run 1
	// 1 tick from run 1
	// 2 tick from run 2
	// 3 tick from run 2
	// 4 tick from run 3
	// 5 tick from run 3
	// completed, with offsets 2 to 5 retained
}
