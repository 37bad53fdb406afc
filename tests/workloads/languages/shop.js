function total(sum) {
  for (let i = 0; i < 1000000; i++) sum = (Math.imul(sum, 31) + i) & 0xffffff;
  return sum;
}

function checkout(sum) {
  return total(sum) + 1;
}

process.title = "node-shop";
for (let i = 0, sum = 0; i < 400; i++) sum = checkout(sum);
