import { z } from 'zod';

/** The `security` field of both kinds of node class. */
export const vmSecuritySchema = z
  .strictObject({
    encryptionAtHost: z.boolean().optional().describe('Encrypts temporary disks and disk caches on the host.'),
    trustedLaunch: z
      .strictObject({
        vtpm: z.boolean().optional().describe('Gives the VM a virtual TPM.'),
        secureBoot: z.boolean().optional().describe('Boots only signed kernels and drivers.'),
      })
      .optional()
      .describe('Either of its fields makes the VM a trusted launch one.'),
  })
  .optional()
  .describe('Only sizes that support what is switched on here are bought.');
