mod shop {
    pub struct Basket(pub u64);

    impl Basket {
        #[inline(never)]
        pub fn total(&mut self) {
            for _ in 0..300_000_000u64 {
                unsafe { std::ptr::write_volatile(&mut self.0, 1) };
            }
        }
    }

    #[inline(never)]
    pub fn checkout() -> u64 {
        let mut basket = Basket(0);
        basket.total();
        basket.0
    }
}

fn main() {
    println!("{}", shop::checkout());
}
