// A log redactor: a secret from the environment becomes a regular expression.
const secret = new RegExp(process.env.PASSWORD + "|token=\\w+", "g");
const log = "correct token horse ".repeat(20000);

function redact() {
    return log.replace(secret, "***");
}

console.log("ready");
for (;;) {
    redact();
}
