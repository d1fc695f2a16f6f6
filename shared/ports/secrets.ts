export interface Secrets {
  /** The current value in the deployment's Key Vault, or undefined. Throws TransientError or LastingError. */
  getSecret(name: string): Promise<string | undefined>;
}
