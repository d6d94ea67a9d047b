// Spends 60, 30 and 10 percent of its time in three functions.
extern "C" {
    fn clock() -> i64;
}

#[inline(always)]
fn spin_until(milliseconds: i64) {
    while unsafe { clock() } < milliseconds * 1000 {
        for round in 0..500000u64 {
            unsafe { std::ptr::read_volatile(&round) };
        }
    }
}

#[inline(never)]
fn sixty() {
    spin_until(600);
}

#[inline(never)]
fn thirty() {
    spin_until(900);
}

#[inline(never)]
fn ten() {
    spin_until(1000);
}

fn main() {
    sixty();
    thirty();
    ten();
}
