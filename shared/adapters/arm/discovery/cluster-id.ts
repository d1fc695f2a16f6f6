const MODULUS = 2n ** 31n - 1n;
/** Two entries of the table that Go's math/rand mixes into a seed: all that its first number depends on. */
const GO_TABLE = [
  [333, -4633371852008891965n],
  [606, 4152330101494654406n],
] as const;

function fnv1a(text: string): bigint {
  const step = (hash: bigint, byte: number): bigint => BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return Buffer.from(text).reduce(step, 0xcbf29ce484222325n);
}

/** AKS's eight digits for a DNS prefix: the first number from Go's math/rand, seeded with the prefix's hash. */
export function clusterIdOf(dnsPrefix: string): string {
  let x = ((BigInt.asIntN(64, fnv1a(dnsPrefix)) % MODULUS) + MODULUS) % MODULUS || 89482311n;
  let steps = 0;
  const at = (step: number): bigint => {
    for (; steps < step; steps++) x = (48271n * x) % MODULUS;
    return x;
  };
  let sum = 0n;
  for (const [index, entry] of GO_TABLE) {
    sum += (at(21 + 3 * index) << 40n) ^ (at(22 + 3 * index) << 20n) ^ at(23 + 3 * index) ^ entry;
  }
  return String(BigInt.asUintN(63, sum) >> 31n)
    .padStart(8, '0')
    .slice(0, 8);
}
