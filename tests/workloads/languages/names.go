package main

type basket struct{ sum int }

//go:noinline
func (b *basket) total() {
	for i := 0; i < 150_000_000; i++ {
		b.sum = b.sum*31 + i
	}
}

//go:noinline
func checkout() int {
	b := basket{}
	b.total()
	return b.sum
}

func main() {
	println(checkout())
}
