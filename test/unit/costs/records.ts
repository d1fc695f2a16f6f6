const commitment = (name: string, spec: object) => ({
  apiVersion: 'joiner.dev/v1alpha1',
  kind: 'Commitment',
  metadata: { name },
  spec,
});

export const reserved = (size: string, quantity: number, flexible = true, spec = {}) =>
  commitment(size.toLowerCase().replaceAll('_', '-'), {
    reservation: { size: `Standard_${size}`, quantity, flexible },
    ...spec,
  });

export const savingsPlan = (perHour: number, term = 'P3Y') =>
  commitment(`plan-${term.toLowerCase()}`, { savingsPlan: { perHour, term } });
