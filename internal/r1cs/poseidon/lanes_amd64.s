//go:build !purego

#include "textflag.h"

// Montgomery multiplication in eight lanes, with limbs of 52 bits and R = 2^260. Column k of a
// sum of products is Lk + Hk: the products' low and high halves are kept apart, so that fewer
// instructions wait for each other. A product adds less than 5·2^52 to each, so 64 bits hold
// hundreds of them. lanes_amd64.go has the bounds on the values.

// r and 16r.
DATA r<>+0(SB)/8, $0xfffff00000001
DATA r<>+8(SB)/8, $0x02fffe5bfefff
DATA r<>+16(SB)/8, $0x9a1d80553bda4
DATA r<>+24(SB)/8, $0x7d483339d8080
DATA r<>+32(SB)/8, $0x073eda753299d
GLOBL r<>(SB), RODATA|NOPTR, $40

DATA r16<>+0(SB)/8, $0xffff000000010
DATA r16<>+8(SB)/8, $0x2fffe5bfeffff
DATA r16<>+16(SB)/8, $0xa1d80553bda40
DATA r16<>+24(SB)/8, $0xd483339d80809
DATA r16<>+32(SB)/8, $0x73eda753299d7
GLOBL r16<>(SB), RODATA|NOPTR, $40

#define L0 Z0
#define L1 Z1
#define L2 Z2
#define L3 Z3
#define L4 Z4
#define L5 Z5
#define L6 Z6
#define L7 Z7
#define L8 Z8
#define H1 Z9
#define H2 Z10
#define H3 Z11
#define H4 Z12
#define H5 Z13
#define H6 Z14
#define H7 Z15
#define H8 Z16
#define H9 Z17

// One factor is whole in F0 to F4, and LIMB holds a limb of the other.
#define F0 Z18
#define F1 Z19
#define F2 Z20
#define F3 Z21
#define F4 Z22
#define LIMB Z23
#define MASK Z24
#define ZERO Z25
#define TEMP Z26

#define LOAD(p, a0, a1, a2, a3, a4) \
	VMOVDQU64 0(p), a0; \
	VMOVDQU64 64(p), a1; \
	VMOVDQU64 128(p), a2; \
	VMOVDQU64 192(p), a3; \
	VMOVDQU64 256(p), a4

#define BROADCAST(p, a0, a1, a2, a3, a4) \
	VPBROADCASTQ 0(p), a0; \
	VPBROADCASTQ 8(p), a1; \
	VPBROADCASTQ 16(p), a2; \
	VPBROADCASTQ 24(p), a3; \
	VPBROADCASTQ 32(p), a4

#define CLEAR(a0, a1, a2, a3) \
	VPXORQ a0, a0, a0; \
	VPXORQ a1, a1, a1; \
	VPXORQ a2, a2, a2; \
	VPXORQ a3, a3, a3

#define SET_CONSTANTS \
	MOVQ         $0xfffffffffffff, AX; \
	VPBROADCASTQ AX, MASK; \
	VPXORQ       ZERO, ZERO, ZERO

// START clears all columns but H5 to H9, which hold the addend.
#define START \
	CLEAR(L0, L1, L2, L3); \
	CLEAR(L4, L5, L6, L7); \
	CLEAR(H1, H2, H3, H4); \
	VPXORQ L8, L8, L8; \
	SET_CONSTANTS

// ROW adds the low 52 bits of LIMB, times F, to six columns.
#define ROW(l0, l1, l2, l3, l4, h1, h2, h3, h4, h5) \
	VPMADD52LUQ F0, LIMB, l0; \
	VPMADD52HUQ F0, LIMB, h1; \
	VPMADD52LUQ F1, LIMB, l1; \
	VPMADD52HUQ F1, LIMB, h2; \
	VPMADD52LUQ F2, LIMB, l2; \
	VPMADD52HUQ F2, LIMB, h3; \
	VPMADD52LUQ F3, LIMB, l3; \
	VPMADD52HUQ F3, LIMB, h4; \
	VPMADD52LUQ F4, LIMB, l4; \
	VPMADD52HUQ F4, LIMB, h5

#define ROW0 ROW(L0, L1, L2, L3, L4, H1, H2, H3, H4, H5)
#define ROW1 ROW(L1, L2, L3, L4, L5, H2, H3, H4, H5, H6)
#define ROW2 ROW(L2, L3, L4, L5, L6, H3, H4, H5, H6, H7)
#define ROW3 ROW(L3, L4, L5, L6, L7, H4, H5, H6, H7, H8)
#define ROW4 ROW(L4, L5, L6, L7, L8, H5, H6, H7, H8, H9)

// QUOTIENT sets LIMB to -l/r modulo 2^52, where 1/r is 1 + 2^32.
#define QUOTIENT(l) \
	VPSLLQ $32, l, TEMP; \
	VPSUBQ l, ZERO, LIMB; \
	VPSUBQ TEMP, LIMB, LIMB

// GATHER sets a column's low part to the whole column, with the carry from the one below.
#define GATHER(below, l, h) \
	VPSRLQ $52, below, TEMP; \
	VPADDQ h, l, l; \
	VPADDQ TEMP, l, l

// FINISH divides the columns by R modulo r, and stores them as five limbs.
#define FINISH(z) \
	LEAQ r<>(SB), AX; \
	BROADCAST(AX, F0, F1, F2, F3, F4); \
	QUOTIENT(L0); ROW0; GATHER(L0, L1, H1); \
	QUOTIENT(L1); ROW1; GATHER(L1, L2, H2); \
	QUOTIENT(L2); ROW2; GATHER(L2, L3, H3); \
	QUOTIENT(L3); ROW3; GATHER(L3, L4, H4); \
	QUOTIENT(L4); ROW4; GATHER(L4, L5, H5); \
	GATHER(L5, L6, H6); \
	GATHER(L6, L7, H7); \
	GATHER(L7, L8, H8); \
	GATHER(L8, H9, ZERO); \
	VPANDQ    MASK, L5, L5; \
	VPANDQ    MASK, L6, L6; \
	VPANDQ    MASK, L7, L7; \
	VPANDQ    MASK, L8, L8; \
	VMOVDQU64 L5, 0(z); \
	VMOVDQU64 L6, 64(z); \
	VMOVDQU64 L7, 128(z); \
	VMOVDQU64 L8, 192(z); \
	VMOVDQU64 H9, 256(z); \
	VZEROUPPER

// func mulLanes(z, x, y *vector, addend *limbs)
TEXT ·mulLanes(SB), NOSPLIT, $0-32
	MOVQ z+0(FP), DX
	MOVQ x+8(FP), SI
	MOVQ y+16(FP), DI
	MOVQ addend+24(FP), BX
	BROADCAST(BX, H5, H6, H7, H8, H9)
	START
	LOAD(SI, F0, F1, F2, F3, F4)
	VMOVDQU64 0(DI), LIMB; ROW0
	VMOVDQU64 64(DI), LIMB; ROW1
	VMOVDQU64 128(DI), LIMB; ROW2
	VMOVDQU64 192(DI), LIMB; ROW3
	VMOVDQU64 256(DI), LIMB; ROW4
	FINISH(DX)
	RET

// func dotLanes(z, x *vector, weights *limbs, n int, addend *vector)
TEXT ·dotLanes(SB), NOSPLIT, $0-40
	MOVQ z+0(FP), DX
	MOVQ x+8(FP), SI
	MOVQ weights+16(FP), DI
	MOVQ n+24(FP), CX
	MOVQ addend+32(FP), BX
	LOAD(BX, H5, H6, H7, H8, H9)
	START

term:
	LOAD(SI, F0, F1, F2, F3, F4)
	VPBROADCASTQ 0(DI), LIMB; ROW0
	VPBROADCASTQ 8(DI), LIMB; ROW1
	VPBROADCASTQ 16(DI), LIMB; ROW2
	VPBROADCASTQ 24(DI), LIMB; ROW3
	VPBROADCASTQ 32(DI), LIMB; ROW4
	ADDQ $320, SI
	ADDQ $40, DI
	DECQ CX
	JNZ  term

	FINISH(DX)
	RET

// CARRY leaves 52 bits in a limb, and adds the rest, with its sign, to the next.
#define CARRY(limb, next) \
	VPSRAQ $52, limb, TEMP; \
	VPANDQ MASK, limb, limb; \
	VPADDQ TEMP, next, next

// WORD sets low to 64 bits of the number, which start at bit right of that limb.
#define WORD(low, right, high, left) \
	VPSRLQ $right, low, low; \
	VPSLLQ $left, high, TEMP; \
	VPORQ  TEMP, low, low

// STORE_PAIR stores lanes 2i and 2i+1, whose halves are in quarter i of H1 to H4.
#define STORE_PAIR(i) \
	MOVQ          (16*i)(DI), AX; \
	MOVQ          (16*i+8)(DI), BX; \
	VEXTRACTI32X4 $i, H1, 0(AX)(CX*1); \
	VEXTRACTI32X4 $i, H2, 16(AX)(CX*1); \
	VEXTRACTI32X4 $i, H3, 0(BX)(CX*1); \
	VEXTRACTI32X4 $i, H4, 16(BX)(CX*1)

// func storeLanes(outs *[Lanes]*fr.Element, index int, x *vector)
TEXT ·storeLanes(SB), NOSPLIT, $0-24
	MOVQ outs+0(FP), DI
	MOVQ index+8(FP), CX
	MOVQ x+16(FP), SI
	SHLQ $5, CX
	SET_CONSTANTS
	LOAD(SI, L0, L1, L2, L3, L4)

	// An fr.Element is x/16. Since r is 1 modulo 16, adding (-x mod 16)·r makes a multiple of
	// 16, below 32r. That carries nothing out of the top limb.
	VPSRLQ $48, MASK, TEMP
	VPSUBQ L0, ZERO, LIMB
	VPANDQ TEMP, LIMB, LIMB
	LEAQ   r<>(SB), AX
	BROADCAST(AX, F0, F1, F2, F3, F4)
	ROW(L0, L1, L2, L3, L4, L1, L2, L3, L4, TEMP)

	// Take 16r from the lanes that have it.
	LEAQ   r16<>(SB), AX
	BROADCAST(AX, F0, F1, F2, F3, F4)
	VPSUBQ F0, L0, F0
	VPSUBQ F1, L1, F1
	VPSUBQ F2, L2, F2
	VPSUBQ F3, L3, F3
	VPSUBQ F4, L4, F4
	CARRY(L0, L1); CARRY(L1, L2); CARRY(L2, L3); CARRY(L3, L4)
	CARRY(F0, F1); CARRY(F1, F2); CARRY(F2, F3); CARRY(F3, F4)
	VPCMPQ    $5, ZERO, F4, K1 // not less than
	VMOVDQA64 F0, K1, L0
	VMOVDQA64 F1, K1, L1
	VMOVDQA64 F2, K1, L2
	VMOVDQA64 F3, K1, L3
	VMOVDQA64 F4, K1, L4

	WORD(L0, 4, L1, 48)
	WORD(L1, 16, L2, 36)
	WORD(L2, 28, L3, 24)
	WORD(L3, 40, L4, 12)
	VPUNPCKLQDQ L1, L0, H1
	VPUNPCKLQDQ L3, L2, H2
	VPUNPCKHQDQ L1, L0, H3
	VPUNPCKHQDQ L3, L2, H4
	STORE_PAIR(0)
	STORE_PAIR(1)
	STORE_PAIR(2)
	STORE_PAIR(3)
	VZEROUPPER
	RET
