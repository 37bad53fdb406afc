public class Shop {
    static long total(long sum) {
        for (int i = 0; i < 1_000_000; i++) sum = sum * 31 + (sum >> 7) + i;
        return sum;
    }

    static long checkout(long sum) {
        return total(sum) + 1;
    }

    public static void main(String[] arguments) {
        new Thread(Shop::serve, "jvm-shop").start();
    }

    static void serve() {
        long sum = 0;
        for (int i = 0; i < 600; i++) sum = checkout(sum);
        System.out.println(sum);
    }
}
